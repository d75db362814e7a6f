"""FASTQ to counts: against minimap2 on every read, and against the truth."""

import functools
import re

import numpy as np
import pytest

import lake
from benchmarks import read_accuracy
from benchmarks.libraries import (
    NEXTERA,
    TRUSEQ,
    Library,
    awkward_genome,
    diverge,
    fastq_text,
    mix,
    sequence,
    write_library,
)
from benchmarks.pileups import minimap2 as plain_alignments
from benchmarks.pileups import pileup_of, pileups_of, without_poor_ends
from lake.formats import fastq
from lake.jobs import aligner, read_indexes
from lake.jobs.counting import ReadRules
from lake.jobs.demo.study import write_genome
from lake.kernels.sequences import Genome, decode, encode
from lake.kernels.simulation import mutate, random_genome, read_pairs

GENOME = random_genome(np.random.default_rng(0), 60_000)
CONTIGS = [("c", decode(GENOME))]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def handed_over(monkeypatch):
    """The fragments that minimap2 gets, and the preset that it gets them with."""
    presets, calls, build, align = {}, [], aligner._index, aligner.map_reads

    def building(genome, preset):
        presets[index := build(genome, preset)] = preset
        return index

    def aligning(index, batch, fragments, min_mapq):
        calls.extend([presets[index]] * len(fragments))
        return align(index, batch, fragments, min_mapq)

    monkeypatch.setattr(aligner, "_index", building)
    monkeypatch.setattr(aligner, "map_reads", aligning)
    return calls


def flawless(bases):
    return Library(bases, np.full_like(bases, 37), np.full(len(bases), 999))


def wrong_bases(pileup):
    matches, total = pileup.tally.matches()
    return total - matches


@pytest.mark.parametrize("mates", [1, 2])
def test_real_reads_agree_with_minimap2(data, minimap2, mates, tmp_path):
    assert read_accuracy.real(data / "reads", tmp_path, mates, 2500).holds()


@pytest.mark.parametrize(
    ("length", "mates", "divergence"),
    [
        (50, 1, 0.01),
        (50, 2, 0.01),
        (75, 2, 0.03),
        (100, 1, 0.05),
        (150, 2, 0),
        (150, 2, 0.05),
        (300, 2, 0.03),
    ],
)
def test_simulated_strains_agree_with_minimap2(minimap2, length, mates, divergence, tmp_path):
    result = read_accuracy.simulated(tmp_path, length, mates, divergence, 40_000)
    assert result.holds()
    assert abs(result.shift) < 0.002


@pytest.mark.parametrize("insert", [60, 90])
def test_short_fragments_agree_with_minimap2(minimap2, insert, tmp_path):
    assert read_accuracy.simulated(tmp_path, 150, 2, 0.01, 40_000, insert).holds()


def test_a_mate_too_short_to_count_still_helps_to_align(rng, minimap2, tmp_path):
    library = flawless(read_pairs(rng, diverge(rng, GENOME, 0.03)[0], 4000, 75))
    library.qualities[:, 1] = 14
    files = write_library(tmp_path / "s", library)
    plain = pileup_of(CONTIGS, plain_alignments(CONTIGS, list(map(without_poor_ends, files))))
    ours = pileup_of(CONTIGS, *files, rules=read_accuracy.SAME_RULES)
    assert ours.reads["too_short"] > 3900
    assert read_accuracy.agreement(ours, plain).holds()


def test_mates_that_were_cropped_keep_what_they_have_beyond_each_other(rng, minimap2, tmp_path):
    library = flawless(read_pairs(rng, GENOME, 1500, 150, 150, 0)[..., 15:])
    files = write_library(tmp_path / "s", library)
    counted = pileup_of(CONTIGS, *files, rules=read_accuracy.SAME_RULES).tally.counts().sum()
    assert (
        counted > 0.995 * pileup_of(CONTIGS, plain_alignments(CONTIGS, files)).tally.counts().sum()
    )


def test_a_pair_is_not_cut_where_the_genome_looks_like_an_adapter(rng, tmp_path):
    genome = GENOME[:3000].copy()
    genome[1500:1513] = encode(TRUSEQ[0][:13])
    inserts = [
        sequence(rng, genome, 500, insert=(400, 20)),
        sequence(rng, genome[:999], 99, insert=(90, 9)),
    ]
    files = write_library(tmp_path / "s", mix(rng, inserts))
    forward, reverse = pileup_of([("c", decode(genome))], *files).tally.counts()[1515].sum(axis=1)
    assert forward > reverse / 2 > 5


def test_short_reads_of_a_long_read_run_are_long_reads(rng, handed_over, tmp_path):
    reads = [decode(GENOME[500 * n :][:size]) for n, size in enumerate([300, 5000, 400, 2000])]
    text = b"".join(b"@%d\n%s\n+\n%s\n" % (n, its, b"." * len(its)) for n, its in enumerate(reads))
    (tmp_path / "a.fq").write_bytes(text)
    assert pileup_of(CONTIGS, tmp_path / "a.fq").tally.counts().sum() == 7700
    assert handed_over == ["map-ont"] * 4


def test_clade_abundances_agree_with_minimap2(minimap2, scheduler, tmp_path):
    differences = read_accuracy.clade_abundances(tmp_path, [150], 30_000, scheduler)
    assert len(differences) >= 12
    assert max(differences) < 0.01


def test_overlaps_fall_to_the_strand_that_samtools_gives_them(rng, minimap2, tmp_path):
    files = write_library(tmp_path / "s", flawless(read_pairs(rng, GENOME, 1000, insert=240)))
    ours = pileup_of(CONTIGS, *files).tally.counts()
    plain = pileup_of(CONTIGS, plain_alignments(CONTIGS, files)).tally.counts()
    assert np.abs(ours - plain).sum() < 0.01 * plain.sum()


def test_only_hard_reads_go_to_minimap2(rng, handed_over, tmp_path):
    strain, foreign = mutate(rng, GENOME, 300), random_genome(rng, 500_000)
    library = mix(rng, [sequence(rng, strain, 2000), sequence(rng, foreign, 18_000)])
    pileup = pileup_of(CONTIGS, *write_library(tmp_path / "s", library))
    assert pileup.reads["kept"] > 0.98 * 4000
    assert pileup.reads["unmapped"] >= 36_000
    assert 0 < len(handed_over) < 0.05 * 2000


@pytest.mark.parametrize("min_mapq", [0, 45, 61])
def test_any_mapping_quality_setting_is_honoured(rng, minimap2, min_mapq, tmp_path):
    files = write_library(tmp_path / "s", flawless(read_pairs(rng, GENOME, 3000, 70)), 1)
    rules = ReadRules(min_mapq=min_mapq, duplicates="keep")
    plain = pileup_of(CONTIGS, plain_alignments(CONTIGS, files), rules=rules)
    kept = pileup_of(CONTIGS, *files, rules=rules).reads["kept"]
    assert kept == pytest.approx(plain.reads["kept"], rel=0.01)


@pytest.mark.parametrize(
    ("mates", "adapters"),
    [
        (1, TRUSEQ),
        (1, NEXTERA),
        (2, TRUSEQ),
        (2, NEXTERA),
        (2, (b"TTGACCAGTA" * 3, b"CAGGTTCAGC" * 3)),
    ],
)
def test_adapters_never_count_however_little_of_them_was_read(rng, mates, adapters, tmp_path):
    sizes = np.tile(np.arange(45, 110), 20)
    bases = np.empty((len(sizes), 2, 100), np.uint8)
    for pair, (size, start) in enumerate(zip(sizes, rng.permutation(59_000), strict=False)):
        fragment = GENOME[start : start + size]
        for mate, strand in enumerate((fragment, 3 - fragment[::-1])):
            tail = encode(adapters[mate].ljust(100, b"G"))
            bases[pair, mate] = np.concatenate([strand, tail])[:100]
    files = write_library(tmp_path / "s", flawless(bases), mates)
    pileup = pileup_of(CONTIGS, *files, rules=ReadRules(min_mapq=0, min_base_quality=0))
    assert wrong_bases(pileup) == 0
    read = sizes.sum() if mates == 2 else sizes.clip(max=100).sum()
    assert 0.99 * read < pileup.tally.counts().sum() <= read


def test_a_dark_mate_does_not_hide_its_partners_adapter(rng, tmp_path):
    starts, adapter = rng.choice(59_000, 400, replace=False), encode(TRUSEQ[0])
    bases = np.full((400, 2, 100), encode(b"G")[0])
    for pair, start in enumerate(starts):
        bases[pair, 0] = np.concatenate([GENOME[start:][: 80 + pair % 20], adapter])[:100]
    pileup = pileup_of(CONTIGS, *write_library(tmp_path / "s", flawless(bases)))
    assert (pileup.reads["kept"], wrong_bases(pileup)) == (400, 0)


def test_old_qualities_lower_case_and_uracil_change_nothing(rng, tmp_path):
    library = sequence(rng, GENOME, 500)
    (path,) = write_library(tmp_path / "a", library, 1)
    lines = fastq_text(library._replace(qualities=library.qualities + 31), 0).splitlines(True)
    lines[1::4] = [line.lower().replace(b"t", b"u") for line in lines[1::4]]
    (tmp_path / "b.fq").write_bytes(b"".join(lines))
    expected, found = (pileup_of(CONTIGS, its) for its in (path, tmp_path / "b.fq"))
    assert expected.reads["kept"] > 450
    assert np.array_equal(found.tally.counts(), expected.tally.counts())


def test_a_refresh_says_why_nearly_all_reads_were_lost(rng, scheduler, caplog, tmp_path):
    reads = read_pairs(rng, GENOME, 5000, error_rate=0)
    libraries = {
        "amplicon": flawless(reads[[0] * 5000]),
        "short": flawless(reads[..., :40]),
        "unscored": flawless(read_pairs(rng, GENOME, 5, 2000, 2000)),
        "fine": flawless(reads),
    }
    libraries["unscored"].qualities[:] = 0
    opened = lake.open(tmp_path / "lake")
    opened.add_reference("r", write_genome(tmp_path / "r.fa", GENOME))
    opened.add_samples(
        "c", [write_library(tmp_path / n, its, 1)[0] for n, its in libraries.items()]
    )
    opened.refresh(scheduler=scheduler)
    notes = dict(re.findall(r"r/c/(\w+): .*(reads\.\w+)", caplog.text))
    assert notes == {
        "amplicon": "reads.duplicates",
        "short": "reads.min_mapq",
        "unscored": "reads.min_base_quality",
    }


def test_clean_reads_lose_nothing(rng, tmp_path):
    starts = rng.choice(59_000, 2000, replace=False)
    bases = np.stack([GENOME[starts[:, None] + np.arange(150)]] * 2, axis=1)
    counts = pileup_of(CONTIGS, *write_library(tmp_path / "s", flawless(bases), 1)).tally.counts()
    depths = np.convolve(np.bincount(starts, minlength=60_000), np.ones(150, int))[:60_000]
    assert np.array_equal(counts[np.arange(60_000), 0, GENOME], depths)
    assert counts.sum() == depths.sum()


def test_poor_ends_never_count_and_what_is_left_does(rng, tmp_path):
    library = flawless(read_pairs(rng, GENOME, 300, insert=500, error_rate=0))
    # Each of these qualities would pass as a single base's.
    for end in (slice(0, 5), slice(120, 150)):
        library.bases[..., end] ^= rng.random(library.bases[..., end].shape) < 0.2
        library.qualities[..., end] = 14
    library.qualities[..., 130] = 20
    library.qualities[:10, 0, 20:] = 2
    pileup = pileup_of(CONTIGS, *write_library(tmp_path / "s", library))
    assert wrong_bases(pileup) == 0
    assert +pileup.reads == {"kept": 590, "too_short": 10}
    assert pileup.tally.counts().sum() == pytest.approx(590 * 115, rel=0.001)


@pytest.mark.parametrize("mates", [1, 2])
def test_copies_are_dropped_and_reported(rng, mates, tmp_path):
    originals = sequence(rng, diverge(rng, GENOME, 0.01)[0], 1000)
    copies = originals.pick(rng.integers(0, 1000, 1500))
    copies = copies._replace(bases=np.where(copies.bases < 4, mutate(rng, copies.bases, 500), 4))
    alone = pileup_of(CONTIGS, *write_library(tmp_path / "a", originals, mates))
    files = write_library(tmp_path / "b", mix(rng, [originals, copies]), mates)
    pileup = pileup_of(CONTIGS, *files)
    assert pileup.reads["kept"] == pytest.approx(alone.reads["kept"], rel=0.02)
    assert pileup.reads["duplicate"] == pytest.approx(1500 * mates, rel=0.02)
    assert pileup_of(CONTIGS, *files, rules=ReadRules(duplicates="keep")).reads["duplicate"] == 0


def test_a_pileup_depends_on_neither_chunks_nor_unrelated_references(rng, monkeypatch, tmp_path):
    genome = awkward_genome(rng, 30_000)
    # These share a stretch with it, and so claim some of the same reads.
    others = [np.concatenate([random_genome(rng, 100_000), genome[:5000]]) for _ in range(6)]
    references = [[[("c", decode(codes))]] for codes in (*others[:3], genome, *others[3:])]
    library = sequence(rng, diverge(rng, genome, 0.03)[0], 4000)
    library = mix(rng, [library, library.pick(np.arange(500)), sequence(rng, others[0], 1000)])
    files = write_library(tmp_path / "s", library)
    (alone,) = pileups_of(references[3:4], files)
    small_chunks = functools.partial(fastq.read_batches, chunk_bytes=800_000)
    monkeypatch.setattr(fastq, "read_batches", small_chunks)
    among = pileups_of(references, files)[3]
    assert alone.reads["duplicate"] > 900
    assert among.reads == alone.reads
    assert np.array_equal(among.tally.counts(), alone.tally.counts())


def test_relatives_in_a_group_share_out_reads_as_minimap2_does(rng, minimap2, tmp_path):
    genomes = [GENOME[:30_000], diverge(rng, GENOME[:30_000], 0.05)[0]]
    group = [[(f"c{number}", decode(codes))] for number, codes in enumerate(genomes)]
    strains = [sequence(rng, mutate(rng, codes, 300), 1500, insert=(400, 40)) for codes in genomes]
    files = write_library(tmp_path / "s", flawless(mix(rng, strains).bases))
    sam = plain_alignments([*group[0], *group[1]], files)
    for ours, plain in zip(pileups_of([group], files), pileups_of([group], [sam]), strict=True):
        assert read_accuracy.agreement(ours, plain).holds()


@pytest.mark.parametrize(
    ("errors", "qualities", "preset"),
    [(0.08, b"+05", "map-ont"), (0.08, b"?", "map-ont"), (0.001, b"?I~", "map-hifi")],
)
def test_long_reads_go_to_minimap2_with_their_preset(
    rng, handed_over, minimap2, errors, qualities, preset, tmp_path
):
    records = []
    for number, size in enumerate(rng.integers(700, 12_000, 40)):
        source = GENOME if number % 2 else random_genome(rng, 60_000)
        read = source[rng.integers(48_000) :][:size]
        read = np.delete(
            mutate(rng, read, int(errors * size / 2)), rng.choice(size, int(errors * size / 2))
        )
        marks = rng.choice(list(qualities), len(read)).astype(np.uint8).tobytes()
        records.append(b"@r%d\n%s\n+\n%s\n" % (number, decode(read), marks))
    (path := tmp_path / "long.fq").write_bytes(b"".join(records))
    ours = pileup_of(CONTIGS, path)
    assert handed_over == [preset] * 20
    plain = pileup_of(CONTIGS, plain_alignments(CONTIGS, [path], preset))
    assert plain.reads["kept"] == 20
    assert read_accuracy.agreement(ours, plain).holds()


def test_a_worker_keeps_its_indexes(monkeypatch):
    monkeypatch.setattr(read_indexes, "_latest", read_indexes.Indexes({}))
    loaded = []

    def indexes(*names):
        groups = [(name,) for name in names]
        return read_indexes.indexes_of(
            groups, lambda n: loaded.append(n) or Genome.from_contigs(CONTIGS)
        )

    seeds, _ = indexes("a", "b").seeds()
    assert indexes("b").seeds()[0] is seeds
    assert indexes("b", "a").seeds()[0] is seeds
    assert list(indexes("b", "c").aligners) == [("b",), ("c",)]
    assert loaded == ["a", "b", "c"]
