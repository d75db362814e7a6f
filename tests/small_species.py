"""A 40 kb species with three lineages, for tests of the whole pipeline."""

import numpy as np

import lake
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.simulation import evolve, mutate, random_genome, read_pairs

LENGTH = 40_000


class Species:
    def __init__(self, folder):
        rng = np.random.default_rng(7)
        self.ancestor = random_genome(rng, LENGTH)
        self.lineages = evolve(rng, self.ancestor, dict.fromkeys("abc", (None, 200)))
        self.fasta = write_genome(folder / "reference.fasta", self.ancestor)
        self.isolates = {
            name: [
                write_genome(folder / f"{name}{number}.fna", mutate(rng, genome, 5))
                for number in range(1, size + 1)
            ]
            for (name, genome), size in zip(self.lineages.items(), (3, 3, 4), strict=True)
        }

    def assemblies(self, names):
        return [path for name in names for path in self.isolates[name]]

    def reads(self, stem, seed=0, **depths):
        """Write a sample with each named lineage at its depth, and return its two files."""
        rng = np.random.default_rng(seed)
        reads = [
            read_pairs(rng, self.lineages[n], round(d * LENGTH / 300)) for n, d in depths.items()
        ]
        return write_pairs(stem, np.concatenate(reads))

    def lake(self, uri, lineages="ab"):
        opened = lake.open(uri)
        opened.add_reference("sp", self.fasta, self.assemblies(lineages))
        return opened


def rows(opened, query):
    return opened.sql(query).fetchall()


def clade_members(opened):
    found = rows(opened, "select clade, list(genome) from clade_members group by clade")
    return {clade: set(genomes) for clade, genomes in found}
