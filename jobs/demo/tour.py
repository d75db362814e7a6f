"""Running the demo, and showing its calls beside the truth."""

from __future__ import annotations

import logging
import shlex
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lake.errors import InputError, LakeError
from lake.jobs.api import Lake
from lake.jobs.cli.display import table
from lake.jobs.demo import communities, domains, pangenome, study

logger = logging.getLogger(__name__)

REFERENCE = "demo"
_SAMPLES_SHOWN = 5
_ALL_METHODS = """\
with trait as (
    select feature as clade, effect as odds_ratio, q_value
    from prevalence_test('clade', 'condition') where cohort is null
), community as (
    select clade, mode(sub_cst order by sub_cst) as commonest_type
    from clade_calls join community_types using (cohort, sample_id)
    where status = 'present' group by clade
), domains as (
    select own.clade, avg(distance) as domain_distance
    from domain_distances() d join clade_members own using (genome)
    anti join clade_members also on also.clade = own.clade and also.genome = d.other
    group by own.clade
)
select clade, odds_ratio, q_value, commonest_type, rate as genes_per_snv, domain_distance
from trait join community using (clade) join gain_loss using (clade) join domains using (clade)
order by q_value, clade"""
_QUERIES = (
    "select * from clades order by clade",
    "select * from novel_clades",
    "select pos, ref, a, c, g, t from pileups "
    "where cohort = 'north' and sample_id = 'S01' and pos between 1000 and 1010",
)


def run_demo(lake: Lake) -> None:
    _refuse_real_lake(lake)
    with tempfile.TemporaryDirectory(prefix="strainlake-") as name:
        logger.info("Simulating a species and two cohorts.")
        inputs = study.write_study(folder := Path(name))
        with _quietly():  # Or each `add` would advise what comes next.
            types = _add_samples(lake, inputs, folder)
            trained = lake.train(
                REFERENCE, cohort=study.COHORTS[0], source="16S", clusters=3, replace=True
            )
            _add_genomes(lake, inputs, folder)
        logger.info("Refreshing. The first run also compiles the kernels.")
        if lake.refresh().failed:
            raise LakeError("the demo's refresh had failures")

    clade_of = _clade_of_each_lineage(lake)
    _show_calls(lake, inputs, clade_of)
    _show_types(lake, trained, types)
    _show_turnover(lake, clade_of)
    command = f"strainlake --lake {shlex.quote(lake.uri)}"
    print(f"\nCommands to try:\n\n  {command} report -o report.html")
    for query in _QUERIES:
        print(f'  {command} sql "{query}"')
    print(
        f"\nLast, all four methods in one query. Cases carry {study.PLANTED} (clade "
        f"{clade_of[study.PLANTED]}) with probability {study.CARRIAGE['case']}, and controls\n"
        f"with {study.CARRIAGE['control']}. It also favours one community, and has the fastest "
        f"gene turnover. The commonest domains of\n{study.EXPANDED} (clade "
        f"{clade_of[study.EXPANDED]}) have {domains.EXPANSION} times the others' copies.\n"
    )
    print(f"{textwrap.indent(_ALL_METHODS, '  ')}\n\n{table(lake.sql(_ALL_METHODS).to_dicts())}")


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _add_samples(lake: Lake, inputs: study.Study, folder: Path) -> dict[str, dict[str, str]]:
    """Returns the true community type of each cohort's samples."""
    lake.add_reference(REFERENCE, inputs.reference, inputs.assemblies, replace=True)
    types = {}
    for seed, (cohort, sheet) in enumerate(inputs.sheets.items()):
        lake.add_samples(cohort, sheet, replace=True, once=True)
        shares = {sample: its for (own, sample), its in inputs.truth.items() if own == cohort}
        types[cohort] = communities.write_profiles(folder / "16S.csv", shares, seed)
        lake.add_profiles(cohort, folder / "16S.csv", source="16S", replace=True)
    return types


def _add_genomes(lake: Lake, inputs: study.Study, folder: Path) -> None:
    matrix = pangenome.write_pangenome(folder / "genes.Rtab", inputs.tree, study.PLANTED)
    lake.config("gain_loss.min_clade_genomes", study.ISOLATES_PER_LINEAGE)
    lake.add_pangenome(REFERENCE, matrix, reference=REFERENCE, replace=True)
    names = inputs.tree.tip_names
    tables = domains.write_domains(folder, names, study.GENOME_LENGTH, study.EXPANDED)
    lake.add_genomes(tables, library=REFERENCE, replace=True)


def _show_calls(lake: Lake, inputs: study.Study, clade_of: dict[str, str]) -> None:
    rows = _truth_beside_calls(lake, inputs, clade_of)
    shown = set(list(inputs.truth)[:_SAMPLES_SHOWN])
    print(f"\nTruth and calls for the first {_SAMPLES_SHOWN} samples, less the true absences:\n")
    print(table([r for r in rows if (r["cohort"], r["sample"]) in shown and _is_of_interest(r)]))
    print(
        f"\nThe novel lineage has no isolate, and lacks {study.NOVEL_DIVERGENCE:.0%} of "
        f"{study.NOVEL_RELATIVE_OF}'s markers: that is its true divergence."
    )

    right = sum((row["truth"] > 0) == (row["status"] == "present") for row in rows)
    errors = [abs(row["truth"] - row["abundance"]) for row in rows if row["truth"]]
    print(
        f"Over all {len(inputs.truth)} samples, {right} of {len(rows)} calls are right about "
        f"presence.\nThe mean abundance error of true lineages is {sum(errors) / len(errors):.3f}."
    )


def _show_types(
    lake: Lake, trained: list[dict[str, Any]], truth: dict[str, dict[str, str]]
) -> None:
    first, second = study.COHORTS
    print(f"\nCommunity types, trained on the 16S profiles of {first}:\n\n{table(trained)}")
    query = f"select sample_id, sub_cst from community_types where cohort = '{second}'"
    found = lake.sql(f"{query} and centroids = '{REFERENCE}' and source = '16S'").fetchall()
    pairs = Counter((truth[second][sample], sub_cst) for sample, sub_cst in found)
    print(f"\nThe true types of {second}, and those that its samples were given:\n")
    print(table([{"truth": t, "type": c, "samples": n} for (t, c), n in sorted(pairs.items())]))


def _show_turnover(lake: Lake, clade_of: dict[str, str]) -> None:
    rates = lake.sql("select clade, rate, rate_low, rate_high from gain_loss").to_dicts()
    found = {row["clade"]: row for row in rates}
    truth = dict.fromkeys(study.LINEAGES, pangenome.RATE) | {study.PLANTED: pangenome.FAST_RATE}
    print(
        "\nGenes gained or lost for each SNV. With only "
        f"{study.ISOLATES_PER_LINEAGE} genomes a lineage, the 95% intervals are rough:\n"
    )
    print(table([{"lineage": n, "truth": rate} | found[clade_of[n]] for n, rate in truth.items()]))


def _refuse_real_lake(lake: Lake) -> None:
    if lake.exists():
        held = lake.status()
        ours = {
            "reference": (held.references, {REFERENCE}),
            "cohort": (held.cohorts, set(study.COHORTS)),
            "pangenome": (held.pangenomes, {REFERENCE}),
            "library": (held.libraries, {REFERENCE}),
        }
        others = any(r[key] not in names for key, (rows, names) in ours.items() for r in rows)
        if others or (held.cohorts and not held.references):
            raise InputError(f"{lake.uri}: holds other data; give the demo a new --lake")


def _clade_of_each_lineage(lake: Lake) -> dict[str, str]:
    """Match lineages to the clades that hold their isolates and no others."""
    found = lake.sql(
        "select min(split_part(genome, '_', 1)), clade from clade_members "
        "group by clade having count(distinct split_part(genome, '_', 1)) = 1"
    )
    return dict(found.fetchall())


def _truth_beside_calls(
    lake: Lake, inputs: study.Study, clade_of: dict[str, str]
) -> list[dict[str, Any]]:
    calls = {
        (c["cohort"], c["sample_id"], c["clade"]): c
        for c in lake.sql("from clade_calls").to_dicts()
    }
    rows = []
    for (cohort, sample_id), shares in inputs.truth.items():
        for lineage in study.LINEAGES:
            call = calls[cohort, sample_id, clade_of[lineage]]
            has_relative = lineage == study.NOVEL_RELATIVE_OF and study.NOVEL in shares
            rows.append(
                {
                    "cohort": cohort,
                    "sample": sample_id,
                    "lineage": lineage,
                    "clade": call["clade"],
                    "status": call["status"],
                    "truth": shares.get(lineage, 0.0),
                    "abundance": call["abundance"],
                    "95% interval": f"{call['abundance_low']:.2f}-{call['abundance_high']:.2f}",
                    "true novel": shares[study.NOVEL] if has_relative else None,
                    "novel": call["novel_abundance"] or None,
                    "divergence": call["divergence"] if call["novel_abundance"] else None,
                }
            )
    return rows


def _is_of_interest(row: dict[str, Any]) -> bool:
    return bool(row["truth"] or row["true novel"] or row["status"] != "absent")
