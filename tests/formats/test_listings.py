import pytest

from lake import InputError
from lake.formats import ena
from lake.formats.archive_runs import archive_run, unsuitable
from lake.formats.listings import read_listing
from lake.formats.transfers import Listed

FTP = "ftp.sra.ebi.ac.uk/vol1/fastq/SRR100"
A, B = "a" * 32, "b" * 32


def listing(tmp_path, text):
    (tmp_path / "table.txt").write_text(text)
    return read_listing(str(tmp_path / "table.txt"), ena.Portal(), str(tmp_path / "work"))


def names(run):
    return [[uri.rpartition("/")[2].partition(".")[0] for uri in p.values()] for p in run.parts]


@pytest.mark.parametrize("layout", ["PAIRED", "SINGLE"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("R", [["R"]]),
        ("R_1", [["R_1"]]),
        ("R_2", [["R_2"]]),
        ("R_1 R_2", [["R_1", "R_2"]]),
        ("R R_1 R_2", [["R_1", "R_2"], ["R"]]),
        ("R_2 R_1 R", [["R_1", "R_2"], ["R"]]),
        ("R R_1", [["R_1"], ["R"]]),
        ("R_1 R_2 R_3", [["R_1", "R_3"]]),
        ("R_subreads", [["R_subreads"]]),
        ("R_consensus R_subreads", [["R_consensus"]]),
        ("", []),
    ],
)
def test_files_decide_the_layout(files, expected, layout):
    cells = {
        "fastq_ftp": ";".join(f"{FTP}/{name}.fastq.gz" for name in files.split()),
        "fastq_bytes": ";".join("10" if name == "R_2" else "900" for name in files.split()),
        "library_layout": layout,
    }
    run = archive_run("SRR1", cells)
    assert names(run) == expected
    assert all(uri.startswith(f"https://{FTP}/") for uri in run.uris)
    assert bool(run.lacking) == (not expected)


@pytest.mark.parametrize(
    ("strategy", "source", "reason"),
    [
        ("WGS", "METAGENOMIC", None),
        ("OTHER", "GENOMIC", None),
        ("WGA", "OTHER", None),
        ("AMPLICON", "METAGENOMIC", "amplicons"),
        ("RNA-Seq", "METAGENOMIC", "RNA"),
        ("miRNA-Seq", "OTHER", "RNA"),
        ("WGS", "METATRANSCRIPTOMIC", "RNA"),
        ("OTHER", "VIRAL RNA", "RNA"),
        ("Bisulfite-Seq", "GENOMIC", "converted"),
    ],
)
def test_runs_that_misrepresent_a_genome_are_told(strategy, source, reason):
    found = unsuitable({"library_strategy": strategy, "library_source": source})
    assert (found and found.split()[0]) == reason


def test_a_file_report_needs_no_portal_and_has_no_quoting(tmp_path, archive):
    (first, second) = listing(
        tmp_path,
        "run_accession\tsample_accession\tsample_title\tfastq_bytes\tfastq_md5\tfastq_ftp"
        "\tlibrary_strategy\n"
        f'SRR1\tSAMN1\t"Healthy" skin\t5;6\t{A};{B.upper()}\t{FTP}/R_1.fastq.gz;ftp://{FTP}/R_2.fastq.gz'
        '\t\nSRR2\tSAMN1\t"open quote\t\t\t\t\n',
    ).runs
    assert first.listed == {
        f"https://{FTP}/R_1.fastq.gz": Listed(5, A),
        f"https://{FTP}/R_2.fastq.gz": Listed(6, B),
    }
    assert first.attributes == {
        "run_accession": "SRR1",
        "sample_accession": "SAMN1",
        "sample_title": '"Healthy" skin',
    }
    assert (second.sample_id, second.lacking) == ("SAMN1", "the archive has no FASTQ for it")
    assert not archive.requests


RUN_INFO = "Run,ReleaseDate,download_path,LibraryStrategy,BioProject,Sample,BioSample,SampleName\n"


def test_run_info_is_completed_by_one_request_for_its_study(tmp_path, archive):
    for number in range(13):
        archive.publish(f"SRR{number}", "SAMN7", {"_1": b"x", "_2": b"y"}, country="Peru")
    lines = [
        f"SRR{n},2020-01-02 03:04:05,https://x/y.sra,WGS,PRJNA1,SRS1,SAMN7,s\n" for n in range(12)
    ]
    # efetch repeats the header for each of its batches.
    text = "".join(
        [RUN_INFO, *lines[:5], "\n", RUN_INFO, *lines[5:], lines[0].replace("R0", "R99")]
    )
    *runs, unknown = listing(tmp_path, text).runs
    assert [run.accession for run in runs] == [f"SRR{n}" for n in range(12)]
    assert {run.sample_id for run in runs} == {"SAMN7"}
    assert names(runs[3]) == [["SRR3_1", "SRR3_2"]]
    assert (runs[0].attributes["country"], runs[0].attributes["samplename"]) == ("Peru", "s")
    assert "download_path" not in runs[0].attributes
    assert unknown.lacking == "ENA does not list it"
    assert [request[1] for request in archive.requests] == ["PRJNA1", "SRR99"]


def test_a_run_selector_table_keeps_its_own_columns_and_labels(tmp_path, archive):
    archive.publish("SRR1", "SAMN1", {"": b"x"})
    (run,) = listing(
        tmp_path,
        "Run,Assay Type,BioSample,Center Name,DATASTORE filetype,HOST,Host,ReleaseDate,sample_id\n"
        'SRR1,AMPLICON,SAMN1,"LAB\\, UNIVERSITY","fastq,sra",,human,2019-03-25T00:00:00Z,missing\n',
    ).runs
    assert run.sample_id == "SAMN1"
    assert (run.attributes["center name"], run.attributes["host"]) == ("LAB, UNIVERSITY", "human")
    assert unsuitable(run.attributes).startswith("amplicons")


@pytest.mark.parametrize(
    ("text", "sample"),
    [
        ("SRR1\n", "SAMN1"),
        ("acc\r\nsrr1\r\n\r\n", "SAMN1"),
        ("# skin\nPRJNA1\nSAMN1\n", "SAMN1"),
        ("Sample ID;Run;age\nmine;SRR1;3\n", "mine"),
    ],
)
def test_lists_of_accessions(tmp_path, archive, text, sample):
    archive.publish("SRR1", "SAMN1", {"": b"x"})
    assert [(r.sample_id, names(r)) for r in listing(tmp_path, text).runs] == [(sample, [["SRR1"]])]


def test_a_fetchngs_sheet_has_its_own_files_or_the_archives(tmp_path):
    (tmp_path / "work/out").mkdir(parents=True)
    (tmp_path / "work/out/SRX1_SRR1.fastq.gz").touch()
    local, remote = listing(
        tmp_path,
        '"sample","fastq_1","fastq_2","run_accession","library_strategy","fastq_md5","fastq_ftp"\n'
        f'"SRX1","./out/SRX1_SRR1.fastq.gz","","SRR1","WGS","{A}","{FTP}/SRR1.fastq.gz"\n'
        f'"SRX1","{FTP}/SRR2.fastq.gz","","SRR2","WGS","{B}","{FTP}/SRR2.fastq.gz"\n',
    ).runs
    assert (local.sample_id, local.uris) == ("SRX1", [f"{tmp_path}/work/out/SRX1_SRR1.fastq.gz"])
    # A file that sra-tools made has other bytes than ENA's.
    assert local.uris[0] not in local.listed
    assert [remote.listed[uri].md5 for uri in remote.uris] == [B]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,run,file\ns,1,a.fq\n", "line 2: '1' is not a run accession.*fastq_1"),
        ("run,fastq_ftp\nSRR1,h/a\nSRR1,h/b\n", "lines 2 and 3 differ on run SRR1"),
        (
            f"run,fastq_ftp,fastq_md5\nSRR1,h/a;h/b,{A}\n",
            "line 2: SRR1 has 2 files and 1 checksums",
        ),
        ("run,fastq_ftp,fastq_md5\nSRR1,h/a,1E+31\n", "line 2: '1E.31' is not an MD5"),
        ("sample,fastq_1,md5_1\ns,a.fq,abc\n", "line 2: 'abc' is not an MD5"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        listing(tmp_path, text)
