import numpy as np
import pytest

import lake
from lake.jobs.demo.study import write_genome, write_pairs
from lake.kernels.simulation import evolve, random_genome, read_pairs
from tests.small_species import rows

LENGTH = 150_000


def test_a_recurring_relative_is_a_peak_and_its_samples_are_ranked(scheduler, tmp_path):
    rng = np.random.default_rng(1)
    ancestor = random_genome(rng, LENGTH)
    isolates = {f"{name}{n}": (name, 5) for name in "abc" for n in range(3)}
    genomes = evolve(
        rng, ancestor, {"a": (None, 400), "b": (None, 200), "c": (None, 900)} | isolates
    )
    a = genomes["a"]
    sites = rng.permutation(np.flatnonzero(a != ancestor))

    def relative(divergence):
        genome, lacking = a.copy(), sites[: round(divergence * len(sites))]
        genome[lacking] = ancestor[lacking]
        return genome

    # Cohort, sample, subject, the strain's divergence from a, its abundance, and the depth.
    samples = [
        *(("one", f"r{n}", f"P{n}", 0.4 + n / 100, 0.3 + n / 10, 20) for n in range(3)),
        ("two", "r0", "P0", 0.4, 0.9, 20),
        *(("one", f"visit{n}", "same", 0.54, 0.4, 20) for n in range(5)),
        ("one", "member", "P8", 0, 0.5, 20),
        ("one", "shallow", "P9", 0.4, 0.5, 0.1),
    ]
    opened = lake.open(tmp_path / "lake")
    files = [write_genome(tmp_path / f"{name}.fa", genomes[name]) for name in isolates]
    opened.add_reference("sp", write_genome(tmp_path / "reference.fa", ancestor), files)
    sheets = {
        "one": "sample_id,subject,fastq_1,fastq_2",
        "two": "sample_id,subject,fastq_1,fastq_2",
    }
    for cohort, name, subject, divergence, share, depth in samples:
        parts = (relative(divergence), share), (genomes["b"], 1 - share)
        reads = [
            read_pairs(rng, genome, round(its * depth * LENGTH / 300)) for genome, its in parts
        ]
        first, second = write_pairs(tmp_path / f"{cohort}{name}", np.concatenate(reads))
        sheets[cohort] += f"\n{name},{subject},{first},{second}"
    for cohort, text in sheets.items():
        (tmp_path / "sheet.csv").write_text(text)
        opened.add_samples(cohort, tmp_path / "sheet.csv")
    assert not opened.refresh(scheduler=scheduler).failed

    of_a = "clade in (select clade from clade_members group by 1 having max(genome) = 'a2')"
    confident = rows(
        opened, f"select cohort, sample_id, divergence from clade_divergences where {of_a}"
    )
    assert {row[:2]: row[2] for row in confident} == pytest.approx(
        {sample[:2]: sample[3] for sample in samples[:-1]}, abs=0.05
    )
    peaks = rows(
        opened, "select cohort, subjects, cohorts, divergence from novel_clades order by 1"
    )
    assert [peak[:3] for peak in peaks] == [("one", 3, 1), (None, 4, 2)]
    assert [peak[3] for peak in peaks] == pytest.approx([0.41, 0.41], abs=0.04)
    best = "select cohort, sample_id, rank, peak_subjects from culture_candidates order by 1, 3"
    found = rows(opened, best)
    assert (found[0], found[-1]) == (("one", "r2", 1, 4), ("two", "r0", 1, 4))
    assert {name: peak for _, name, _, peak in found if name[0] != "r"} == dict.fromkeys(
        f"visit{n}" for n in range(5)
    )
