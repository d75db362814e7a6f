"""Errors whose message is all that a user needs: one line, with no traceback."""

from collections import Counter
from collections.abc import Iterable, Sequence


class LakeError(Exception):
    """A request that cannot be carried out."""


class InputError(LakeError):
    """A file, name or query is refused. The message names it and the cause."""


def one_line(error: BaseException) -> str:
    """Describe any error on a single line.

    >>> one_line(KeyError("x")), one_line(InputError("a.bam:\\n cut short"))
    ("KeyError: 'x'", 'a.bam: cut short')
    """
    text = " ".join(line.strip() for line in str(error).splitlines())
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
