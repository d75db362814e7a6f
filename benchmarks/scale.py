"""A database of 1,000 genomes of 3 Mb: `python -m benchmarks.scale`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

import lake
from benchmarks.measure import STRAINLAKE, cost_of, require
from lake.jobs.demo.study import write_genome
from lake.kernels.simulation import mutate, radiate, random_genome, recombine

_LENGTH, _GROUPS, _LINEAGES, _ISOLATES = 3_000_000, 5, 20, 10
_MOST_MEGABYTES = 4000


def main() -> None:
    """Five groups, 1% apart, of 20 lineages. An isolate has 200 SNVs and 2 imports of its own."""
    require("time")
    rng = np.random.default_rng(1)
    ancestor = random_genome(rng, _LENGTH)
    founders = [
        founder
        for _ in range(_GROUPS)
        for founder in radiate(rng, mutate(rng, ancestor, _LENGTH // 200), _LINEAGES, 75)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lineages = [
            [
                write_genome(
                    folder / f"L{n}_{i}.fna", mutate(rng, recombine(rng, its, founders, 2), 200)
                )
                for i in range(_ISOLATES)
            ]
            for n, its in enumerate(founders)
        ]
        reference = write_genome(folder / "reference.fna", founders[0])
        command = [STRAINLAKE, "--lake", folder / "lake"]
        isolates = [path for paths in lineages for path in paths]
        added = cost_of(*command, "add", "reference", "r", "--fasta", reference, *isolates)
        built = cost_of(*command, "refresh")
        opened = lake.open(folder / "lake")
        members = opened.sql("select list(genome) from clade_members group by clade").fetchall()
        (tree,) = opened.sql("select n_genomes, variable_sites from trees").to_dicts()
    clades = {frozenset(genomes) for (genomes,) in members}
    found = sum(frozenset(path.stem for path in paths) in clades for paths in lineages)
    print(f"{tree['n_genomes']:,} genomes, {tree['variable_sites']:,} variable sites")
    print(f"{len(clades)} clades, with {found} of the {len(lineages)} true lineages")
    print(f"{added.cpu_seconds + built.cpu_seconds:,.0f} CPU-s")
    print(
        f"Peak MB: {built.peak_megabytes:,.0f} in one process, {built.total_megabytes:,.0f} in all"
    )
    sys.exit(0 if max(added.total_megabytes, built.total_megabytes) < _MOST_MEGABYTES else 1)


if __name__ == "__main__":
    main()
