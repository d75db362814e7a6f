"""From reads to a stored pileup, beside the usual routes: `python -m benchmarks.read_speed`.

Name parts to run only those. Each figure of ours is a whole `strainlake refresh`.
"""

from __future__ import annotations

import logging
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import igzip
from zlib_ng import gzip_ng

import lake
from benchmarks import libraries
from benchmarks.measure import STRAINLAKE, STRAINS, Cost, cost_of, require
from lake.formats.fasta import format_fasta, read_reference
from lake.jobs.cli.display import table
from lake.jobs.demo.study import write_genome
from lake.kernels.sequences import Codes, Genome
from lake.kernels.simulation import random_genome

_MILLION, _PAIRS_AT_ONCE, _SAMPLES = 1_000_000, 100_000, 20
_ONE_CORE = ("taskset", "--cpu-list", "0")
_MINIMAP2 = "minimap2 -t1 -ax sr reference.fasta {0} {1} | samtools sort -o {2}"
_BOWTIE2 = "bowtie2 -X 2000 --no-mixed --dovetail -x index -1 {0} -2 {1} | samtools sort -o {2}"
_MPILEUP = "samtools mpileup -B -q30 -f reference.fasta -o /dev/null {2}"
_PAPERS_MPILEUP = "samtools mpileup -q30 -x -s -O -d3000 -f reference.fasta -o /dev/null {2}"


class Result(NamedTuple):
    measure: str
    ours: float
    theirs: float
    least: float | None = None
    """What `theirs / ours` must reach."""

    def met(self) -> bool:
        return self.theirs / self.ours >= (self.least or 0)


def routes(folder: Path) -> Iterator[Result]:
    reference = _reference(folder)
    cost_of("bowtie2-build", reference, "index", folder=folder)
    for share, least in ((0.1, 5), (1, 3)):
        label, files = f"{share:.0%} on target", _real_strains(folder, share)
        ours = _refresh(folder, [reference], files).cpu_seconds / _SAMPLES
        bam = folder / f"{share}.bam"
        aligning, piling = (_peer(folder, its, *files, bam) for its in (_MINIMAP2, _MPILEUP))
        yield Result(f"{label}: minimap2", ours, aligning + piling, least)
        alone = _refresh(folder, [reference], files, samples=1).cpu_seconds
        yield Result(f"{label}, a refresh of one sample: minimap2", alone, aligning + piling)
        yield Result(f"{label}: inflating alone", ours, _inflating(files))
        from_bam = _refresh(folder, [reference], [bam]).cpu_seconds / _SAMPLES
        yield Result(f"{label}, BAM: mpileup -B", from_bam, piling, 1)
        if share < 1:
            theirs = _peer(folder, f"{_BOWTIE2} && {_PAPERS_MPILEUP}", *files, bam)
            yield Result(f"{label}: bowtie2", ours, theirs, 20)


def references(folder: Path) -> Iterator[Result]:
    rng, files = np.random.default_rng(2), _real_strains(folder, 0.1)
    fastas = [_reference(folder)]
    fastas += [write_genome(folder / f"{n}.fna", random_genome(rng, 3_000_000)) for n in range(19)]
    one, twenty = (_refresh(folder, its, files) for its in (fastas[:1], fastas))
    seconds = twenty.cpu_seconds / _SAMPLES, one.cpu_seconds / _SAMPLES
    yield Result("20 references: one", *seconds, 1 / 1.5)
    yield Result("20 references, peak MB: one", twenty.peak_megabytes, one.peak_megabytes)


def workers(folder: Path) -> Iterator[Result]:
    arguments = folder, [_reference(folder)], _real_strains(folder, 0.1), 5 * _SAMPLES
    two, one = (_refresh(*arguments, count, pinned=False).seconds for count in (2, 1))
    yield Result(f"Two workers, seconds for {5 * _SAMPLES} samples: one", two, one, 1.8)


def growth(folder: Path) -> Iterator[Result]:
    """Every read is on target, which takes the most memory."""
    rng = np.random.default_rng(3)
    genome = random_genome(rng, 5_000_000)
    fastas, strain = (
        [write_genome(folder / "5Mb.fna", genome)],
        libraries.diverge(rng, genome, 0.01),
    )
    costs = []
    for millions, samples in ((1, 10), (10, 1)):
        files = _write_reads(folder / f"{millions}M", [(strain[0], 1)], millions * _MILLION)
        costs.append(_refresh(folder, fastas, files, samples))
    small, large = costs
    yield Result("10 million reads: ten times 1 million", large.cpu_seconds, small.cpu_seconds, 0.9)
    yield Result("10 million reads, peak MB: the limit", large.peak_megabytes, 1000, 1)


def _reference(folder: Path) -> Path:
    path = folder / "reference.fasta"
    path.write_bytes(format_fasta(read_reference(str(STRAINS / "reference.fasta.gz"))))
    return path


@cache
def _real_strains(folder: Path, share: float) -> list[Path]:
    """A million reads of four real strains, among random sequence."""
    paths = sorted((STRAINS / "genomes").iterdir())[::9]
    strains = [Genome.from_contigs(read_reference(str(path))).codes for path in paths]
    background = random_genome(np.random.default_rng(1), 20_000_000)
    shares = [(codes, share / len(strains)) for codes in strains] + [(background, 1 - share)]
    return _write_reads(folder / f"share{share}", shares, _MILLION)


def _write_reads(stem: Path, shares: Sequence[tuple[Codes, float]], reads: int) -> list[Path]:
    rng = np.random.default_rng(0)
    paths = [stem.with_name(f"{stem.name}_R{mate}.fastq.gz") for mate in (1, 2)]
    with ExitStack() as stack:
        files = [stack.enter_context(gzip_ng.GzipNGFile(path, "wb", 6)) for path in paths]
        for first in range(0, reads // 2, _PAIRS_AT_ONCE):
            parts = [libraries.sequence(rng, g, round(s * _PAIRS_AT_ONCE)) for g, s in shares]
            library = libraries.mix(rng, parts)
            for mate, file in enumerate(files):
                file.write(libraries.fastq_text(library, mate, first))
    return paths


def _refresh(
    folder: Path,
    fastas: Sequence[Path],
    files: Sequence[Path],
    samples: int = _SAMPLES,
    workers: int = 1,
    pinned: bool = True,
) -> Cost:
    """A new lake in which every sample has the same files."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        header = "sample_id," + ("bam" if len(files) == 1 else "fastq_1,fastq_2")
        rows = [",".join(map(str, [number, *files])) for number in range(samples)]
        (sheet := Path(name, "sheet.csv")).write_text("\n".join([header, *rows]))
        opened = lake.open(Path(name, "lake"))
        for fasta in fastas:
            opened.add_reference(fasta.stem, fasta)
        opened.add_samples("c", sheet)
        command = STRAINLAKE, "--lake", opened.uri, "refresh", "--workers", workers
        # Looking at the processes takes time from them when every core is busy.
        return cost_of(*_ONE_CORE * pinned, *command, pause=60)


def _peer(folder: Path, line: str, *files: Path) -> float:
    command = line.format(*(shlex.quote(str(file)) for file in files))
    return cost_of(*_ONE_CORE, "bash", "-o", "pipefail", "-c", command, folder=folder).cpu_seconds


def _inflating(files: Sequence[Path]) -> float:
    started = time.process_time()
    for path in files:
        with igzip.IGzipFile(path) as file:
            while file.read(1 << 20):
                pass
    return time.process_time() - started


def main() -> None:
    parts = {part.__name__: part for part in (routes, references, workers, growth)}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(f"the parts are: {', '.join(parts)}")
    require("time", "taskset", "samtools", "bowtie2", "minimap2")
    logging.getLogger("lake").setLevel(logging.ERROR)  # Samples share their files on purpose.
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for files in (_real_strains(folder, 0.1), [STRAINS / "mixtures/mg_2x.bam"]):
            _refresh(folder, [_reference(folder)], files, 1)  # Compiles the kernels.
        for part in sys.argv[1:] or parts:
            print(f"Running {part}.", file=sys.stderr)
            results += parts[part](folder)
    records = [
        {
            "measure: against": result.measure,
            "ours": f"{result.ours:.4g}",
            "theirs": f"{result.theirs:.4g}",
            "theirs / ours": f"{result.theirs / result.ours:.2f}",
            "target": f"{result.least:.2g}" if result.least else "",
            "met": "" if result.least is None else "yes" if result.met() else "NO",
        }
        for result in results
    ]
    print(table(records))
    sys.exit(0 if all(result.met() for result in results) else 1)


if __name__ == "__main__":
    main()
