"""Errors whose message is all that a user needs: one line, with no traceback."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

_IN_ADDRESS = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=s3://)[^/\s:]+:\S+(?=@)"
    r"|(?<=[?&])[\w.-]*(signature|sig|token|key|keyid|credential|password|secret|auth)=[^&\s]+",
    re.I,
)
_IN_ENVIRONMENT = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST_SECRET = 8
"""A shorter value, such as `minio`, is also a word in harmless text."""


class LakeError(Exception):
    """A request that cannot be carried out."""


class InputError(LakeError):
    """A file, name or query is refused. The message names it and the cause."""


class Unavailable(InputError):
    """A file could not be had, for a reason that says nothing of its content and may pass."""


class Damaged(Unavailable):
    """A whole file arrived and was not the one that was listed. Trying again costs a download."""


def redact(text: str) -> str:
    """
    >>> redact("https://me:pw@host/a.fq?X-Amz-Signature=f00&part=2: HTTP 403")
    'https://***@host/a.fq?***&part=2: HTTP 403'
    """
    for name in _IN_ENVIRONMENT:
        if len(secret := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _IN_ADDRESS.sub("***", text) if "://" in text else text


def refuse_credentials(address: str) -> None:
    if "://" in address and _IN_ADDRESS.search(address):
        raise InputError(
            f"{redact(address)}: has a password, token or signature, which the lake would keep. "
            "Use an s3:// address with keys in the environment, or download the file"
        )


def one_line(error: BaseException) -> str:
    """Describe any error on a single line.

    >>> one_line(KeyError("x")), one_line(InputError("a.bam:\\n cut short"))
    ("KeyError: 'x'", 'a.bam: cut short')
    """
    text = redact(" ".join(line.strip() for line in str(error).splitlines()))
    return text if isinstance(error, LakeError) else f"{type(error).__name__}: {text}"


def repeats(names: Iterable[str]) -> list[str]:
    """The names that occur more than once, for a message.

    >>> repeats("banana")
    ['a', 'n']
    """
    return [name for name, count in Counter(names).items() if count > 1]


def first_few(names: Sequence[str], most: int = 5) -> str:
    """List names in a message without flooding it.

    >>> first_few(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
