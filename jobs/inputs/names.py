"""What a reference, cohort, sample or genome may be called, and finding one by its name."""

import unicodedata

from lake.errors import InputError, first_few
from lake.store.schemas import REFERENCE_GENOMES
from lake.store.snapshots import Snapshot
from lake.store.tables import Record

MAX_LENGTH = 255


def check_name(kind: str, name: str) -> None:
    """Any printable text will do: names never become paths, commands or SQL."""
    if not name or name != name.strip():
        raise InputError(f"{kind} name {name!r} is empty, or starts or ends with a space")
    if len(name) > MAX_LENGTH:
        raise InputError(f"{kind} name {name[:40]!r}... is longer than {MAX_LENGTH} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"{kind} name {name!r} has a control character or is not valid text")


def known_reference(snapshot: Snapshot, name: str | None) -> str:
    """A lake's only reference needs no naming."""
    names: list[str] = snapshot.read(REFERENCE_GENOMES)["reference"].to_pylist()
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        fault = "give --reference" if name is None else f"no reference is named {name!r}"
        raise InputError(f"{fault}; the lake has {first_few(names) or 'none'}")
    return name


def reference_record(snapshot: Snapshot, name: str | None) -> Record:
    (record,) = snapshot.records(REFERENCE_GENOMES, reference=known_reference(snapshot, name))
    return record
