"""Stage `pileup`: one sample's base counts and coverage on one reference."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import InputError
from lake.formats import alignments, sources
from lake.jobs.counting import Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.inputs.read_files import describe, load_header
from lake.jobs.stored_genomes import (
    allele_column,
    fasta_digests,
    load_contigs,
    load_genome,
    position_columns,
)
from lake.kernels.allele_counts import Counts
from lake.kernels.sequences import Codes, Genome, Integers
from lake.store.schemas import COVERAGE, PILEUPS, READ_FILES

RULES = ReadRules()
_STRANDS = ("forward", "reverse")
_FATES = ("kept", "unmapped", "low_mapq", "duplicate", "qc_failed")
_SITES_PER_ROW_GROUP = 1 << 19


def recheck(state: LakeState) -> None:
    """Notice changed read files. A remote one costs a request, so it waits until it has failed."""
    troubled = {
        (key["cohort"], key["sample_id"]) for key in map(PILEUP.unit_key, state.failed(PILEUP))
    }
    for record in state.records(READ_FILES):
        if sources.is_local(record["uri"]) or (record["cohort"], record["sample_id"]) in troubled:
            try:
                facts = describe(record["uri"], record["role"], record, state.new_objects)
            except InputError:
                # It has changed into something unreadable. A new version makes its units fail.
                facts = {"version": "unreadable"}
            if record | facts != record:
                state.correct(READ_FILES, record | facts)


def plan(state: LakeState) -> Iterator[Unit]:
    fasta = fasta_digests(state)
    finished = state.finished(PILEUP)

    @cache
    def contigs_of(reference: str) -> alignments.Header:
        return alignments.header_of(load_contigs(state.location, fasta[reference]))

    @cache
    def mismatches(header_digest: str) -> dict[str, str | None]:
        header = load_header(state.location, header_digest, state.new_objects)
        return {name: alignments.mismatch(header, contigs_of(name)) for name in fasta}

    by_sample = itertools.groupby(
        state.records(READ_FILES), lambda r: (r["cohort"], r["sample_id"])
    )
    for (cohort, sample_id), group in by_sample:
        files = list(group)
        keys = {
            name: {"reference": name, "cohort": cohort, "sample_id": sample_id} for name in fasta
        }
        # For each reference, what is wrong with each file that does not serve it.
        misfits = {
            name: [
                f"{file['uri']}: aligned to another reference than {name!r}; {why}"
                for file in files
                if file["header"] and (why := mismatches(file["header"])[name])
            ]
            for name in fasta
        }
        served = [name for name in fasta if not misfits[name]]
        stored = [name for name in fasta if PILEUP.unit_name(keys[name]) in finished]
        if served:
            # A stored result goes only when none of the sample's files serves its reference.
            wanted = {*served, *(name for name in stored if len(misfits[name]) < len(files))}
        else:
            # A BAM that fits nothing is a fault. Report it once, or wherever a result must stay.
            wanted = set(stored or list(fasta)[:1])
        # A CRAM cannot be read past a contig whose sequence is not at hand.
        has_cram = any(
            sources.split_name(file["uri"], (".cram",))[1] for file in files if file["header"]
        )
        runs: dict[int, dict[str, Any]] = defaultdict(dict)
        for file in files:
            runs[file["run"]][file["role"]] = [file["uri"], file["size"], file["version"]]
        for name in wanted:
            yield Unit(
                keys[name],
                {"fasta": fasta[name], "runs": list(runs.values())},
                reads={file["uri"]: file["size"] or 0 for file in files},
                hints={"other_fastas": [fasta[n] for n in served if n != name] if has_cram else []},
                problem=misfits[name][-1] if misfits[name] else None,
            )


def run(task: Task) -> Output:
    location, inputs = task.location, task.unit.inputs
    for uri, size in task.unit.reads.items():
        # An emptied file would pass for a sample without reads, and replace a true result.
        if size and (found := sources.stamp(uri).size) not in (size, None):
            raise InputError(f"{uri}: has {found} bytes, and had {size} when it was recorded")
    reference = load_genome(location, inputs["fasta"])
    pileup = Pileup(reference, RULES)
    for files in inputs["runs"]:
        uris = {role: uri for role, (uri, *_) in files.items()}
        if "bam" in uris:
            others = [c for d in task.unit.hints["other_fastas"] for c in load_contigs(location, d)]
            pileup.add_alignments(uris["bam"], load_contigs(location, inputs["fasta"]), others)
        else:
            pileup.add_fastq(uris["fastq_1"], uris.get("fastq_2"))

    depths = pileup.counts.sum(axis=(1, 2), dtype=np.int32)
    kept = pileup.reads["kept"]
    coverage = {
        "depth": depths.mean(),
        "breadth": np.count_nonzero(depths) / len(reference),
        "read_length": pileup.aligned_bases / kept if kept else None,
        "reads_total": pileup.reads.total(),
        "pileup": task.fingerprint,
    } | {f"reads_{fate}": pileup.reads[fate] for fate in _FATES}
    return {
        PILEUPS.name: _row_groups(reference, pileup.counts),
        COVERAGE.name: [pa.Table.from_pylist([coverage])],
    }


def _row_groups(reference: Genome, counts: Counts) -> Iterator[pa.Table]:
    for start in range(0, len(reference), _SITES_PER_ROW_GROUP):
        window = counts[start : start + _SITES_PER_ROW_GROUP]
        sites = start + np.flatnonzero(window.any(axis=(1, 2)))
        covered, alleles = counts[sites], reference.codes[sites]
        columns = position_columns(reference, sites) | {"ref": allele_column(alleles)}
        for strand, name in enumerate(_STRANDS):
            columns[f"depth_{name}"] = covered[:, strand].sum(axis=1, dtype=np.int32)
            for code, base in enumerate("acgt"):
                columns[f"alt_{base}_{name}"] = covered[:, strand, code] * (alleles != code)
        yield pa.table(columns)


def base_counts(rows: pa.Table, reference: Codes) -> Integers:
    """[rows, 4] Each base's count over both strands, from stored rows and their `ref` as codes."""

    def both_strands(prefix: str) -> Integers:
        return np.asarray(sum(rows[f"{prefix}_{strand}"].to_numpy() for strand in _STRANDS))

    counts = np.stack([both_strands(f"alt_{base}") for base in "acgt"], axis=1)
    matches = both_strands("depth") - counts.sum(axis=1)
    return np.asarray(counts + matches[:, None] * (reference[:, None] == np.arange(4)))


PILEUP = Stage(
    "pileup",
    version=1,
    key=("reference", "cohort", "sample_id"),
    tables=(PILEUPS, COVERAGE),
    plan=plan,
    run=run,
    settings=(RULES,),
    recheck=recheck,
)
