"""Stage `call`: one sample's clade calls, from its stored pileup. It never touches reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.settings import ModelChoice, Settings
from lake.jobs.stages.barcodes import BARCODE
from lake.jobs.stages.pileups import PILEUP
from lake.jobs.stored_evidence import needs_of, read_evidence
from lake.jobs.stored_references import References, load_genome
from lake.kernels.barcodes import Barcodes
from lake.kernels.clade_calls import Call, CallRules, Reads, call_clades
from lake.kernels.published_calls import call_as_published
from lake.kernels.zero_inflated import PublishedRules
from lake.store.schemas import BARCODES, BUILDS, CLADE_CALLS, SETTINGS


def plan(state: LakeState) -> Iterator[Unit]:
    fasta, settings = References(state).fasta, Settings(state.records(SETTINGS))
    digests = {record["fingerprint"]: record["build"] for record in state.records(BUILDS)}
    # A dry run assumes barcodes that are not stored yet, and takes them to be new.
    builds = {
        BARCODE.unit_key(name)["reference"]: digests.get(fingerprint, fingerprint)
        for name, fingerprint in state.finished(BARCODE).items()
    }
    models = {reference: settings.model(reference) for reference in fasta}
    # Calls follow what is stored, not what is wanted, so they go on when the reads are gone.
    for name, pileup in state.finished(PILEUP).items():
        key = PILEUP.unit_key(name)
        if (reference := key["reference"]) in fasta and (build := builds.get(reference)):
            yield Unit(
                key,
                {"fasta": fasta[reference], "pileup": pileup, "build": build},
                settings=models[reference],
                needs=needs_of(key),
            )


def run(task: Task) -> Output:
    if not task.rows[BARCODES.name].files:
        return {}
    reference = load_genome(task.location, task.unit.inputs["fasta"])
    choice, rules = task.unit.settings
    barcodes, reads, error = read_evidence(task.rows, reference, filtered=choice.model == "tree")
    calls = calls_by(choice, rules, barcodes, reads, error)
    origin = {name: task.unit.inputs[name] for name in ("build", "pileup")}
    records = [
        {"clade": clade.name, **call._asdict(), **origin}
        for clade, call in zip(barcodes.clades, calls, strict=True)
    ]
    return {CLADE_CALLS.name: as_chunks(records)}


def calls_by(
    choice: ModelChoice,
    rules: CallRules | PublishedRules,
    barcodes: Barcodes,
    reads: Sequence[Reads],
    error: float,
) -> list[Call]:
    if isinstance(rules, CallRules):
        return call_clades(barcodes.nesting, reads, error, rules)
    return [call_as_published(its, choice.model == "zinb_bayesian", rules) for its in reads]


CALL = Stage(
    "call", version=1, key=PILEUP.key, tables=(CLADE_CALLS,), plan=plan, run=run, batch_size=32
)
