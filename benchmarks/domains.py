"""Protein domains: `python -m benchmarks.domains [PART...]`."""

from __future__ import annotations

import csv
import time
from pathlib import Path

import numpy as np
from pyarrow import csv as arrow_csv

import lake
from benchmarks.measure import ROOT, STRAINLAKE, STRAINS, cost_of, run_parts
from lake.formats.domain_tables import DomainCounts
from lake.formats.genome_files import Counted, read_genome_file
from lake.jobs.cli.display import table
from lake.jobs.domain_sets import count_rows
from lake.kernels.abundance_models import fit_models, spectrum_of

_DATA = ROOT.parent / "shared/data/domains"
_GENOMES = 3368


def _counts(name: str) -> DomainCounts:
    (found,) = read_genome_file(str(_DATA / f"{name}.counts.tsv.gz"), "Pfam")
    assert isinstance(found, Counted)
    return found.table


def fits(_: Path) -> bool:
    held = []
    for name in ("published", "panel"):
        counts = _counts(name).counts
        rows = [counts[[n]].data for n in range(counts.shape[0])]
        fit_models(spectrum_of(rows[0]))  # Compiles.
        started = time.process_time()
        for row in rows:
            fit_models(spectrum_of(row))
        ours = (time.process_time() - started) / len(rows)
        recorded = csv.DictReader(
            (_DATA / f"expected/{name}.sads.tsv").read_text().splitlines(), delimiter="\t"
        )
        theirs = np.mean([float(row["poilog_cpu_s"]) for row in recorded])
        print(f"{name}: {1000 * ours:.1f} ms; sads's first fit alone, {1000 * theirs:.0f}")
        held.append(ours < 0.01)
    return all(held)


def scale(folder: Path) -> bool:
    """The published genomes' families are drawn again, so that no two genomes are the same."""
    rng, source = np.random.default_rng(0), _counts("published")
    counts = source.counts[rng.integers(len(source.genomes), size=_GENOMES)]
    for start, end in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        counts.data[start:end] = rng.choice(counts.data[start:end], end - start)
    names = [f"g{number}" for number in range(_GENOMES)]
    arrow_csv.write_csv(
        count_rows(DomainCounts(names, source.domains, counts)),
        long := folder / "counts.csv",
        arrow_csv.WriteOptions(quoting_style="none"),
    )
    lengths = (
        f"{name},{900 * total}\n" for name, total in zip(names, counts.sum(axis=1), strict=True)
    )
    (sheet := folder / "sheet.csv").write_text("genome,length\n" + "".join(lengths))
    total = 0.0
    for verb in (["add", "genomes", long, sheet], ["refresh"], ["domains", "tree"]):
        cost = cost_of(STRAINLAKE, "--lake", folder / "scale", *verb)
        print(f"{verb[0]}: {cost.seconds:.1f} s, {cost.peak_megabytes:,.0f} MB")
        total += cost.seconds
    print(f"{_GENOMES:,} genomes and {counts.nnz:,} counts: {total:.0f} s")
    return total < 60 and cost.output.count(",") == _GENOMES - 1


def panel(folder: Path) -> bool:
    """Purity by species, and the Chlamydia lineages. It has no target."""
    opened, lines = lake.open(folder / "panel"), ["genome,lineage,biovar"]
    opened.add_genomes([_DATA / "panel.counts.tsv.gz", _DATA / "panel.genomes.tsv"])
    names = {
        name.partition(".")[0]: name
        for (name,) in opened.sql("select genome from genomes").fetchall()
    }
    for row in csv.DictReader((STRAINS / "genomes.tsv").read_text().splitlines(), delimiter="\t"):
        if name := names.get(row["accession"]):
            biovar = row["lineage"] if row["lineage"] in ("LGV", "ocular") else "urogenital"
            lines.append(f"{name},{row['lineage']},{biovar}")
    (sheet := folder / "lineages.csv").write_text("\n".join(lines))
    opened.add_genomes(sheet)
    failed = opened.refresh(progress=False).failed
    print(table(opened.evaluate_domains(by=["lineage", "biovar"])))
    print(table(opened.domain_robustness(repeats=20)))
    return not failed


if __name__ == "__main__":
    run_parts(__doc__, [fits, scale, panel], "time")
