"""Running the demo, and showing its calls beside the truth."""

from __future__ import annotations

import logging
import shlex
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from lake.errors import InputError, LakeError
from lake.jobs.api import Lake
from lake.jobs.cli.display import table
from lake.jobs.demo import communities, pangenome, study

logger = logging.getLogger(__name__)

REFERENCE = "demo"
_SAMPLES_SHOWN = 5
_ASSOCIATION = """\
select feature as clade, n_subjects, effect as odds_ratio, p_value, q_value
from prevalence_test('clade', 'condition', baseline := 'control')
where cohort is null order by p_value limit 3"""
_QUERIES = (
    "select * from clades order by clade",
    "select cohort, label, avg(abundance) from clade_composition group by all order by all",
    "select * from novel_clades",
    "select cohort, sub_cst, count(*), avg(score) from community_types group by all order by all",
    "select pos, ref, a, c, g, t from pileups "
    "where cohort = 'north' and sample_id = 'S01' and pos between 1000 and 1010",
)


def run_demo(lake: Lake) -> None:
    _refuse_real_lake(lake)
    with tempfile.TemporaryDirectory(prefix="strainlake-") as folder:
        logger.info("Simulating a species and two cohorts.")
        inputs = study.write_study(Path(folder))
        lake.add_reference(REFERENCE, inputs.reference, inputs.assemblies, replace=True)
        for cohort, sheet in inputs.sheets.items():
            lake.add_samples(cohort, sheet, replace=True, once=True)
        types = {}
        for seed, cohort in enumerate(inputs.sheets):
            path, samples = Path(folder, "16S.csv"), [s for c, s in inputs.truth if c == cohort]
            types[cohort] = communities.write_profiles(path, samples, seed)
            lake.add_profiles(cohort, path, source="16S", replace=True)
        trained = lake.train(REFERENCE, cohort=study.COHORTS[0], source="16S", replace=True)
        matrix = pangenome.write_pangenome(Path(folder, "genes.Rtab"), inputs.tree, study.PLANTED)
        lake.config("gain_loss.min_clade_genomes", study.ISOLATES_PER_LINEAGE)
        lake.add_pangenome(REFERENCE, matrix, reference=REFERENCE, replace=True)
        logger.info("Refreshing. The first run also compiles the kernels.")
        if lake.refresh().failed:
            raise LakeError("the demo's refresh had failures")

    clade_of = _clade_of_each_lineage(lake)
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

    print(
        f"\nThe planted association: a case carries {study.PLANTED} (clade "
        f"{clade_of[study.PLANTED]}) with probability {study.CARRIAGE['case']},\n"
        f"and a control with {study.CARRIAGE['control']}. The lake finds:\n"
    )
    print(table(lake.sql(_ASSOCIATION).to_dicts()))
    _show_types(lake, trained, types)
    _show_turnover(lake, clade_of)
    command = f"strainlake --lake {shlex.quote(lake.uri)}"
    print("\nCommands to try:")
    for query in (_ASSOCIATION, *_QUERIES):
        print(f'\n  {command} sql "{" ".join(query.split())}"')
    print(f"\n  {command} plot composition -o composition.png")
    print(f"\n  {command} plot gain-loss tree -o events.png")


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
    print("\nGenes gained or lost for each SNV, with 95% intervals:\n")
    print(table([{"lineage": n, "truth": rate} | found[clade_of[n]] for n, rate in truth.items()]))


def _refuse_real_lake(lake: Lake) -> None:
    if lake.exists():
        held = lake.status()
        references = {record["reference"] for record in held.references}
        cohorts = {record["cohort"] for record in held.cohorts}
        others = cohorts - set(study.COHORTS) or any(
            r["pangenome"] != REFERENCE for r in held.pangenomes
        )
        if others or held.libraries or ((references or cohorts) and references != {REFERENCE}):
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
