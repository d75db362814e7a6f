"""What a reference, cohort, sample or genome may be called."""

import unicodedata

from lake.errors import InputError

MAX_LENGTH = 255


def check_name(kind: str, name: str) -> None:
    """Any printable text will do: names never become paths, commands or SQL."""
    if not name or name != name.strip():
        raise InputError(f"{kind} name {name!r} is empty, or starts or ends with a space")
    if len(name) > MAX_LENGTH:
        raise InputError(f"{kind} name {name[:40]!r}... is longer than {MAX_LENGTH} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"{kind} name {name!r} has a control character or is not valid text")
