import gzip
import hashlib
import ssl
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lake
from lake.errors import Damaged, InputError, Unavailable
from lake.formats import addresses, connections, ena, sources
from lake.formats.transfers import Listed, expecting
from tests.archive import Archive
from tests.conftest import program

TEXT = np.random.default_rng(0).bytes(300_000)
CONTENT = gzip.compress(TEXT)
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def pauses(monkeypatch):
    """Back-off is recorded, and not waited for."""
    asked = []
    monkeypatch.delenv("STRAINLAKE_RETRIES")
    monkeypatch.setattr(connections, "sleep", asked.append)
    return asked


def fetch(archive, faults, listed=None):
    archive.files["a b.gz"], archive.faults["a b.gz"] = CONTENT, faults
    uri = f"{archive.url}/a b.gz"
    with expecting({uri: listed or Listed(len(CONTENT), MD5)}):
        return sources.read_bytes(uri, 10**6)


def test_a_broken_transfer_goes_on_from_where_it_broke(archive, pauses):
    assert fetch(archive, ["cut"] * 9) == TEXT
    starts = [int((r[2] or "bytes=0").strip("bytes=-")) for r in archive.requests]
    assert starts[:2] == [0, len(CONTENT) // 3]
    assert starts == sorted(set(starts))
    assert len(starts) == 10


@pytest.mark.parametrize(
    "faults", [["cut", "no ranges"], [503, 500, "nothing", 502], ["cut", 503, "cut", 408]]
)
def test_passing_faults_cost_nothing(archive, pauses, faults):
    assert fetch(archive, list(faults)) == TEXT
    assert fetch(archive, list(faults), Listed(len(CONTENT))) == TEXT


def test_retries_are_bounded_and_back_off(archive, pauses):
    with pytest.raises(Unavailable, match=r"HTTP 503 .* after 6 tries"):
        fetch(archive, [503] * 9)
    assert len(archive.requests) == 6
    assert [0.25 * 2**n <= pause <= 0.5 * 2**n for n, pause in enumerate(pauses)] == [True] * 5
    with pytest.raises(Unavailable, match="cut short at byte 100,"):
        fetch(archive, ["cut", *["nothing"] * 9])


def test_the_pause_that_a_server_asks_for_is_kept(archive, pauses):
    assert fetch(archive, [429]) == TEXT
    assert pauses == [1]


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_is_not_pressed(archive, pauses, status):
    with pytest.raises(Unavailable, match=str(status)):
        fetch(archive, [status])
    assert not pauses


@pytest.mark.parametrize("fault", ["flipped", "restamped", "page"])
def test_damage_is_blamed_on_the_transfer_whatever_the_reader_made_of_it(archive, fault):
    with pytest.raises(Damaged, match=f"wrong checksum.* not {MD5}"):
        fetch(archive, [fault])


def test_a_file_that_is_bad_as_listed_is_no_fault_of_the_transfer(archive):
    archive.files["bad.gz"] = bad = CONTENT[:20] + bytes(3 << 20)
    uri = f"{archive.url}/bad.gz"
    listed = Listed(md5=hashlib.md5(bad).hexdigest())
    with pytest.raises(InputError) as caught, expecting({uri: listed}):
        sources.read_bytes(uri, 10**7)
    assert not isinstance(caught.value, Unavailable)


def test_without_a_checksum_two_versions_of_a_file_are_never_joined(archive, monkeypatch):
    with pytest.raises(Unavailable, match="had 5 when it was recorded"):
        fetch(archive, [], Listed(5))
    monkeypatch.setattr(
        connections, "sleep", lambda _: archive.files.update({"a b.gz": CONTENT[::-1]})
    )
    with pytest.raises(Unavailable, match="changed while it was being read"):
        fetch(archive, ["cut"], Listed(len(CONTENT)))


def test_a_server_without_head_still_gives_a_stamp_and_a_tail(archive):
    archive.files["a"], archive.faults["a"] = CONTENT, [405]
    assert sources.stamp(f"{archive.url}/a").size == len(CONTENT)
    assert sources.read_tail(f"{archive.url}/a", 10) == CONTENT[-10:]


def test_https_needs_a_trusted_certificate_and_resumes(tmp_path, monkeypatch, pauses):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    archive = Archive(context)
    try:
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(archive, [])
        assert not pauses
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        connections._opener.cache_clear()
        assert fetch(archive, ["cut", "cut"]) == TEXT
    finally:
        connections._opener.cache_clear()
        archive.close()


def test_s3_resumes_and_is_held_to_its_etag(bucket, monkeypatch, pauses):
    import s3fs

    uri = f"{bucket}/{uuid.uuid4().hex}/a [1]*.gz"
    connections._s3().pipe_file(uri, CONTENT)
    read, faults = s3fs.S3File.read, ["reset"]

    def reading(file, size):
        if file.tell() and faults and faults.pop() == "reset":
            raise ConnectionResetError
        return read(file, min(size, 100_000))

    monkeypatch.setattr(s3fs.S3File, "read", reading)
    assert sources.read_bytes(uri, 10**6) == TEXT
    assert len(pauses) == 1
    monkeypatch.setattr(
        s3fs.S3File, "read", lambda f, n: read(f, n).replace(CONTENT[4:9], b"12345")
    )
    with pytest.raises(Damaged, match=MD5):
        sources.read_bytes(uri, 10**6)
    with pytest.raises(Unavailable, match="no such file"):
        sources.stamp(f"{uri}x")


@pytest.mark.parametrize("fault", ["cut", "page", 500, 429])
def test_a_broken_report_is_asked_for_again(archive, pauses, fault):
    archive.publish("SRR1", "SAMN1", {"": b"x"})
    archive.faults["PRJNA1"] = [fault]
    (run,) = ena.Portal().report("PRJNA1").runs
    assert run == {name: cell for name, cell in archive.runs["SRR1"].items() if cell}


def test_the_portal_is_asked_below_its_rate_limit_and_not_through_an_outage(archive, monkeypatch):
    portal = ena.Portal()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(portal.report, [f"SRR{n}" for n in range(16)]))
    times = sorted(request[3] for request in archive.requests)
    assert times[-1] - times[0] > 15 / 50

    monkeypatch.setenv("STRAINLAKE_RETRIES", "0")
    archive.reset()
    archive.faults["SRR1"] = [400, *[503] * 30]
    with pytest.raises(Unavailable, match="HTTP 400 Bad Request: Not now"):
        portal.report("SRR1")
    for _ in range(30):
        with pytest.raises(Unavailable, match="503"):
            portal.report("SRR1")
    assert len(archive.requests) == 17


@pytest.mark.parametrize(
    "address",
    [
        "https://me:hunter2@127.0.0.1/a.fq",
        "https://127.0.0.1/a.fq?X-Amz-Credential=hunter2&X-Amz-Signature=hunter2",
        "https://127.0.0.1/a.fq?part=1&access_token=hunter2",
        "s3://KEY:hunter2/x@bucket/a.fq",
    ],
)
def test_an_address_with_a_credential_is_refused_without_repeating_it(address):
    for use in (addresses.absolute, lake.open):
        with pytest.raises(InputError, match="password, token or signature") as caught:
            use(address)
        assert "hunter2" not in str(caught.value)
    assert addresses.absolute("s3://bucket/me@lab/a.fq?x") == "s3://bucket/me@lab/a.fq?x"
