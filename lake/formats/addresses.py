"""The addresses of users' files: local paths, s3:// and https://."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import urlsplit

from lake.errors import InputError, refuse_credentials

COMPRESSION_ENDINGS = (".gz", ".bgz", ".bz2", ".xz", ".zst")
_SCHEMES = ("s3", "http", "https")
ON_ENA = re.compile(r"(ftp://)?ftp\.sra\.ebi\.ac\.uk/")


def is_local(uri: str) -> bool:
    return "://" not in uri


def absolute(given: str | os.PathLike[str]) -> str:
    uri = os.fspath(given).removeprefix("file://")
    if is_local(uri):
        # Symlinks stay as they are: users name their samples with them.
        return os.path.abspath(Path(uri).expanduser())  # noqa: PTH100
    refuse_credentials(uri)
    if ON_ENA.match(uri):
        return web_address(uri)
    if uri.partition("://")[0] not in _SCHEMES:
        raise InputError(f"{uri}: a file must be a local path, or start with s3:// or https://")
    return uri


def web_address(listed: str) -> str:
    """Where to get a file that an archive lists by its FTP address, mostly without a scheme.

    >>> web_address("ftp.sra.ebi.ac.uk/vol1/a.fq"), web_address("127.0.0.1:80/a.fq")
    ('https://ftp.sra.ebi.ac.uk/vol1/a.fq', 'http://127.0.0.1:80/a.fq')
    """
    if (address := listed.removeprefix("ftp://")).startswith("/") or not is_local(address):
        return absolute(address)
    nearby = re.match(r"(localhost|127\.0\.0\.1)[:/]", address)
    return absolute(f"{'http' if nearby else 'https'}://{address}")


def beside(sheet: str, cell: str, folder: str = ".") -> str:
    """Resolve a path in a sheet: from the sheet's folder or, failing that, from `folder`."""
    if ON_ENA.match(cell):
        return web_address(cell)
    if not is_local(cell) or cell.startswith(("/", "~")):
        return absolute(cell)
    cell = cell.replace("\\", "/").removeprefix("./")
    nearby = absolute(posixpath.join(posixpath.dirname(sheet), cell))
    if is_local(nearby) and not Path(nearby).exists() and Path(folder, cell).exists():
        return absolute(Path(folder, cell))
    return nearby


def file_name(uri: str) -> str:
    return posixpath.basename(urlsplit(uri).path if uri.startswith(("http:", "https:")) else uri)


def split_name(uri: str, endings: tuple[str, ...]) -> tuple[str, str]:
    """A file's name less its compression and format endings, and the format ending, if any.

    >>> split_name("/data/GCF_1.2.FNA.gz", (".fna",)), split_name("sheet.csv", (".fna",))
    (('GCF_1.2', '.fna'), ('sheet.csv', ''))
    """
    name = file_name(uri)
    stem, ending = posixpath.splitext(name)
    if ending.lower() in COMPRESSION_ENDINGS:
        name = stem
        stem, ending = posixpath.splitext(name)
    return (stem, ending.lower()) if ending.lower() in endings else (name, "")
