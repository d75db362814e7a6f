"""Clade calls beside PHLAME 1.1.0: `python -m benchmarks.clades [PART...]`."""

from __future__ import annotations

import csv
import gzip
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lake
from benchmarks.measure import ROOT, STRAINLAKE, STRAINS, Cost, cost_of, phlame_environment, require
from benchmarks.pileups import pileup_of
from lake.formats.fasta import read_reference
from lake.jobs.cli.display import table
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.clade_calls import CallRules, Reads, call_clades
from lake.kernels.marker_evidence import marker_weights
from lake.kernels.sequences import encode
from lake.kernels.simulation import mutate, random_genome, read_pairs
from lake.kernels.tree_posterior import Nesting

REFERENCE = STRAINS / "reference.fasta.gz"


class Result(NamedTuple):
    measure: str
    ours: float
    theirs: float | None
    target: str
    met: bool


def posterior(folder: Path) -> Iterator[Result]:
    """Both tools get the same counts: PHLAME's own markers, in the real mixtures."""
    contigs = read_reference(str(REFERENCE))
    lone = Nesting(np.array([-1]), np.array([True, True]), np.array([False]))
    with gzip.open(STRAINS / "phlame/markers.tsv.gz", "rt") as file:
        markers = list(csv.DictReader(file, delimiter="\t"))
    for sample, clade, label in (
        ("mg_0.5x", "C.2", "LGV at 0.5x"),
        ("mg_2x", "C.1.2.1", "ocular at 2x"),
        ("mg_10x", "C.1.2.2", "a novel relative of T2-DK at 10x"),
        ("mg_20x", "C.1.1", "T1 at 20x"),
    ):
        pileup = pileup_of(contigs, STRAINS / f"mixtures/{sample}.bam")
        own = [marker for marker in markers if marker["clade"] == clade]
        sites = np.array([int(marker["pos1"]) - 1 for marker in own])
        counts = pileup.tally.counts()[sites].sum(axis=1)
        hits = counts[np.arange(len(own)), encode("".join(m["allele"] for m in own).encode())]
        depths = counts.sum(axis=1)

        times = []
        for _ in range(101):
            started = time.process_time()
            call_clades(
                lone,
                [Reads(sites, hits, depths, marker_weights(sites, 150))],
                0.005 / 3,
                CallRules(),
            )
            times.append(time.process_time() - started)
        ours = float(np.mean(times[1:]))  # The first call loads the compiled kernel.
        np.save(folder / "counts.npy", [hits, depths])
        script = ROOT / "benchmarks/phlame_posterior.py"
        output = cost_of(phlame_environment() / "python", script, folder / "counts.npy").output
        theirs = float(output.split()[-1])
        yield Result(
            f"CPU-s a posterior, {label}", ours, theirs, "5,000 times", theirs >= 5000 * ours
        )


def barcodes(folder: Path) -> Iterator[Result]:
    """Ours is the whole job, from start-up to markers. PHLAME's stops before its tree."""
    assemblies = sorted(STRAINS.glob("genomes/*.fna.gz"))
    add = ["add", "reference", "ct", "--fasta", REFERENCE]
    _strainlake(folder / "warm-up", *add, *assemblies[:5])
    _strainlake(folder / "warm-up", "refresh")
    costs = [
        _strainlake(folder / "lake", *add, *assemblies),
        _strainlake(folder / "lake", "refresh"),
    ]
    ours = sum(cost.cpu_seconds for cost in costs) / len(assemblies)

    _unzip(REFERENCE, folder / "reference.fasta")
    cost_of("bowtie2-build", "reference.fasta", "index", folder=folder)
    steps = [
        # The paper's commands for an assembly.
        "wgsim -S 1 -e 0 -d 500 -N 500000 -1 150 -2 150 -r 0 -R 0 -X 0 genome.fasta 1.fq 2.fq",
        "bowtie2 -X 2000 --no-mixed --dovetail -x index -1 1.fq -2 2.fq -S genome.sam",
        "samtools sort -o genome.bam genome.sam",
        "samtools index genome.bam",
    ]
    theirs = []
    for assembly in assemblies[:2]:
        _unzip(assembly, folder / "genome.fasta")
        costs = [cost_of(*step.split(), folder=folder) for step in steps]
        costs.append(_phlame_counts(folder, "genome.bam"))
        theirs.append(sum(cost.cpu_seconds for cost in costs))
    mean = float(np.mean(theirs))
    yield Result("CPU-s a genome for barcodes", ours, mean, "30 times", mean >= 30 * ours)


def size(folder: Path) -> Iterator[Result]:
    half = ["-s", "1.5", "-o", folder / "5x.bam", STRAINS / "mixtures/mg_10x.bam"]
    cost_of("samtools", "view", *half)
    cost_of("samtools", "index", folder / "5x.bam")
    _strainlake(folder / "lake", "add", "reference", "ct", "--fasta", REFERENCE)
    _strainlake(folder / "lake", "add", "samples", "--cohort", "c", folder / "5x.bam")
    _strainlake(folder / "lake", "refresh")
    ((covered,),) = lake.open(folder / "lake").sql("select count(*) from pileups").fetchall()
    (stored,) = folder.glob("lake/tables/pileups/*/*/*.parquet")
    _unzip(REFERENCE, folder / "reference.fasta")
    _phlame_counts(folder, "5x.bam")
    ours, theirs = (path.stat().st_size / covered for path in (stored, folder / "out.counts"))
    yield Result("bytes a covered position at 5x", ours, theirs, "0.6 or less", ours <= 0.6)


def memory(folder: Path) -> Iterator[Result]:
    """The largest process of a refresh with one worker, on a simulated 5 Mb species."""
    rng = np.random.default_rng(1)
    genome = random_genome(rng, 5_000_000)
    reference = write_genome(folder / "reference.fasta", genome)
    strain = mutate(rng, genome, 50_000)
    theirs = None
    peaks: dict[str, float] = {}
    for pairs in (100_000, 1_500_000):
        reads = np.concatenate([read_pairs(rng, strain, 100_000) for _ in range(pairs // 100_000)])
        fastq = write_pairs(folder / "reads", reads)
        cost_of("minimap2", "-ax", "sr", "-o", folder / "reads.sam", reference, *fastq)
        cost_of("samtools", "sort", "-o", "sorted.bam", "reads.sam", folder=folder)
        # All first mates and then all second ones: the order in which most reads must wait.
        for mate in (64, 128):
            cost_of(
                "samtools", "view", "-f", mate, "-o", f"{mate}.bam", "sorted.bam", folder=folder
            )
        cost_of("samtools", "cat", "-o", "apart.bam", "64.bam", "128.bam", folder=folder)
        if theirs is None:
            cost_of("samtools", "index", folder / "sorted.bam")
            theirs = _phlame_counts(folder, "sorted.bam").peak_megabytes
        for label, files in (
            ("FASTQ", fastq),
            ("sorted BAM", [folder / "sorted.bam"]),
            ("BAM with mates apart", [folder / "apart.bam"]),
        ):
            uri = folder / f"{label} {pairs}"
            _strainlake(uri, "add", "reference", "r", "--fasta", reference)
            _strainlake(uri, "add", "samples", "--cohort", "c", *files)
            ours = _strainlake(uri, "refresh", "--workers", 1).peak_megabytes
            if label == "FASTQ" and label in peaks:
                growth = ours - peaks[label]
                yield Result(
                    "MB more for 15 times the FASTQ", growth, None, "under 50", growth < 50
                )
            peaks[label] = ours
            peer = theirs if (label, pairs) == ("sorted BAM", 100_000) else None
            yield Result(
                f"peak MB, {2 * pairs:,} reads, {label}", ours, peer, "under 1,000", ours < 1000
            )


def start_up(_: Path) -> Iterator[Result]:
    def seconds(program: Path) -> float:
        times = []
        for _ in range(5):
            started = time.perf_counter()
            cost_of(program, "-h")
            times.append(time.perf_counter() - started)
        return float(np.median(times))

    ours, theirs = seconds(STRAINLAKE), seconds(phlame_environment() / "phlame")
    yield Result("seconds for --help", ours, theirs, "under 0.5", ours < 0.5)


def _strainlake(uri: Path, *arguments: object) -> Cost:
    return cost_of(STRAINLAKE, "--lake", uri, *arguments)


def _phlame_counts(folder: Path, bam: str) -> Cost:
    options = ["-i", bam, "-r", "reference.fasta", "-o", "out.counts"]
    return cost_of(phlame_environment() / "phlame", "counts", *options, folder=folder)


def _unzip(source: Path, target: Path) -> None:
    target.write_bytes(gzip.decompress(source.read_bytes()))


def main() -> None:
    parts = {part.__name__: part for part in (posterior, barcodes, size, memory, start_up)}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(f"the parts are: {', '.join(parts)}")
    require("time", "samtools", "bcftools", "tabix", "wgsim", "bowtie2", "minimap2")
    results: list[Result] = []
    for name in sys.argv[1:] or parts:
        print(f"Running {name}.", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            results += parts[name](Path(folder))
    records = [
        {
            "measure": result.measure,
            "strainlake": f"{result.ours:.4g}",
            "PHLAME": f"{result.theirs:.4g}" if result.theirs else "",
            "ratio": f"{result.theirs / result.ours:,.1f}" if result.theirs else "",
            "target": result.target,
            "met": "yes" if result.met else "NO",
        }
        for result in results
    ]
    print(table(records))
    sys.exit(0 if all(result.met for result in results) else 1)


if __name__ == "__main__":
    main()
