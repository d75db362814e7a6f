"""Mixtures as BAM files, and PHLAME's calls on them from a lake's own database."""

from __future__ import annotations

import csv
import gzip
import pickle
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import cost_of, phlame_environment
from lake.jobs.api import Lake
from lake.kernels.sequences import Codes, Integers, encode

_READ_LENGTH = 150
_PHLAME_CODES = np.array([1, 3, 4, 2])


class Markers(NamedTuple):
    parent: str | None
    members: list[str]
    sites: Integers
    alleles: Codes


def write_bam(target: Path, reference: Path, depths: Mapping[Path, float], seed: int) -> Path:
    """Simulate each genome at its depth with wgsim, at 0.5% errors, and align with minimap2."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mates = [folder / "1.fq", folder / "2.fq"]
        with mates[0].open("wb") as first, mates[1].open("wb") as second:
            for number, (genome, depth) in enumerate(depths.items()):
                pairs = round(depth * genome.stat().st_size / (2 * _READ_LENGTH))
                options = f"-e 0.005 -r 0 -d 500 -1 {_READ_LENGTH} -2 {_READ_LENGTH} -N {pairs}"
                parts = [folder / "a.fq", folder / "b.fq"]
                cost_of("wgsim", *options.split(), "-S", 10 * seed + number, genome, *parts)
                first.write(parts[0].read_bytes())
                second.write(parts[1].read_bytes())
        cost_of("minimap2", "-t", 1, "-ax", "sr", "-o", folder / "reads.sam", reference, *mates)
        cost_of("samtools", "sort", "-l", 1, "-o", target, folder / "reads.sam")
    cost_of("samtools", "index", target)
    return target


def database_of(lake: Lake) -> dict[str, Markers]:
    """The clades of a lake whose one reference has one contig, parents first."""
    rows = lake.sql(
        """
        select clade, parent, genomes, sites, alleles from clades
        join (select clade, list(genome) as genomes from clade_members group by 1) using (clade)
        join (
            select clade, list(pos - 1 order by pos) as sites,
                string_agg(allele, '' order by pos) as alleles
            from barcodes group by 1
        ) using (clade)
        order by nesting, clade
        """
    ).fetchall()
    return {
        clade: Markers(parent, genomes, np.array(sites), encode(alleles.encode()))
        for clade, parent, genomes, sites, alleles in rows
    }


def write_classifier(path: Path, database: Mapping[str, Markers], clades: Collection[str]) -> Path:
    sites = np.unique(np.concatenate([database[clade].sites for clade in clades]))
    alleles = np.zeros((len(sites), len(clades)))
    for column, clade in enumerate(clades):
        rows = np.searchsorted(sites, database[clade].sites)
        alleles[rows, column] = _PHLAME_CODES[database[clade].alleles]
    content = {
        "clades": {clade: database[clade].members for clade in clades},
        "clade_names": np.array(list(clades)),
        "cssnps": alleles,
        "cssnp_pos": sites + 1,
    }
    path.write_bytes(gzip.compress(pickle.dumps(content, protocol=4), 1))
    return path


def phlame_calls(bam: Path, classifier: Path, reference: Path) -> dict[str, tuple[float, float]]:
    """Each clade's abundance and divergence, or -1, from PHLAME's default, maximum likelihood."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "frequencies.csv")
        options = ["-i", bam, "-c", classifier, "-r", reference, "-o", output, "-m", "mle"]
        command = [phlame_environment() / "phlame", "classify", *options, "-p", f"{folder}/data"]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        with output.open() as file:
            _, *rows = csv.reader(file)
    return {
        clade: (float(abundance), float(divergence)) for clade, abundance, divergence, _ in rows
    }
