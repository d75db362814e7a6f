"""A stand-in for ENA on loopback: its portal API and its file server, with their bad days."""

import hashlib
import http.server
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from queue import SimpleQueue
from urllib.parse import parse_qs, unquote, urlsplit

_LEVELS = ("study_accession", "sample_accession", "run_accession")


class Archive:
    """`faults[NAME]` lists what the next requests for a file or an accession meet.

    A number is a status. The words are in `Handler`.
    """

    def __init__(self, tls=None):
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.archive = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.gate = threading.Event()
        self.reset()
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.runs, self.files = {}, {}
        self.calm()

    def calm(self):
        self.gate.set()
        self.requests, self.stalled = [], SimpleQueue()
        self.faults, self.gate = defaultdict(list), threading.Event()

    def close(self):
        self.gate.set()
        self.server.shutdown()
        self.server.server_close()

    def publish(self, run, sample, files, study="PRJNA1", **fields):
        """`files` maps a suffix such as _1 to a path or to bytes."""
        contents = {
            f"{run}{suffix}.fastq.gz": file if isinstance(file, bytes) else file.read_bytes()
            for suffix, file in files.items()
        }
        self.files |= contents
        self.runs[run] = {
            "run_accession": run,
            "sample_accession": sample,
            "study_accession": study,
            "library_strategy": "WGS",
            "library_source": "METAGENOMIC",
            "library_layout": "PAIRED",
            "fastq_ftp": ";".join(f"{self.host}/vol1/fastq/{name}" for name in contents),
            "fastq_md5": ";".join(hashlib.md5(its).hexdigest() for its in contents.values()),
            "fastq_bytes": ";".join(str(len(its)) for its in contents.values()),
            "host_body_site": "",
        } | fields

    def asked(self, part, method="GET"):
        return [request for request in self.requests if part in request[1] and request[0] == method]

    def await_request(self, part, count=1):
        deadline = time.monotonic() + 120
        while len(self.asked(part)) < count:
            assert time.monotonic() < deadline, f"nobody asked for {part}"
            time.sleep(0.01)


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        archive, address = self.server.archive, urlsplit(self.path)
        query = {name: value for name, (value,) in parse_qs(address.query).items()}
        name = query.get("accession") or unquote(address.path.rpartition("/")[2])
        archive.requests.append((self.command, name, self.headers["Range"], time.monotonic()))
        faults = archive.faults[name]
        fault = faults.pop(0) if faults and (self.command == "GET" or faults[0] == 405) else None
        with suppress(ConnectionError):
            if isinstance(fault, int):
                self.send(fault, b"Not now.", {"Retry-After": "1"} if fault == 429 else {})
            elif address.path.endswith("/filereport"):
                self.report(archive, query, fault)
            elif name in archive.files:
                self.file(archive, archive.files[name], fault)
            else:
                self.send(404, b"")

    def report(self, archive, query, fault):
        if query["result"] != "read_run" or "offset" in query:
            return self.send(400, b"Unsupported param")
        if fault == "stall":
            archive.gate.wait(120)
        runs = [r for r in archive.runs.values() if query["accession"] in map(r.get, _LEVELS)]
        body = json.dumps(runs[: int(query.get("limit", 0)) or None]).encode()
        # The portal streams its rows, so an error comes behind a status of 200.
        broken = {"cut": body[: len(body) // 2], "page": b"<html>Maintenance</html>", "empty": b""}
        return self.send(200, broken.get(fault, body))

    def file(self, archive, content, fault):
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        if fault == "flipped":
            middle = len(content) // 2
            content = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        elif fault == "restamped":  # Gzip checks neither its header's time nor its system.
            content = content[:4] + b"\1\2\3\4" + content[8:]
        elif fault == "page":
            content = b"<html>Index of /vol1</html>"
        status = 200
        if self.headers["Range"] and fault != "no ranges":
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            status, content = 206, content[start:]
        sent = {"cut": len(content) // 3, "nothing": 0, "stall": len(content) // 2}.get(fault)
        self.send(status, content, headers, sent)
        if fault == "stall":
            archive.stalled.put(self.client_address)
            archive.gate.wait(120)
            self.wfile.write(content[sent:])

    def send(self, status, body, headers=(), sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])
