"""`sql` without a query: statements from a person, or from standard input."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator

import duckdb

from lake.errors import InputError, one_line
from lake.jobs.cli.display import table
from lake.jobs.cli.results import write_result
from lake.store.connection import Session, catalogue

logger = logging.getLogger(__name__)

_HELP = "End a query with a semicolon. .list shows the views and macros, and .quit leaves."


def run_prompt(session: Session, file_format: str | None) -> None:
    """All queries read one snapshot, and created views last. A script stops at an error."""
    if interactive := sys.stdin.isatty():
        import readline  # noqa: F401  It gives `input` editing and a history.

        logger.info(_HELP)
    for statement in _statements(interactive):
        try:
            if statement in (".list", ".tables"):
                print(table(catalogue()), flush=True)
            elif statement.startswith("."):
                logger.info(_HELP)
            elif (relation := session.run(statement)) is not None:
                write_result(relation, file_format, None)
                sys.stdout.flush()
        except InputError as error:
            if not interactive:
                raise
            logger.error("error: %s", one_line(error))


def _statements(interactive: bool) -> Iterator[str]:
    text = ""
    while True:
        try:
            line = input(("   ...> " if text else "   sql> ") if interactive else "")
        except EOFError:
            break
        except KeyboardInterrupt:
            if not interactive:
                raise
            text = ""
            print()
            continue
        if not text and line.strip().lower().rstrip(";") in (".quit", ".exit", "quit", "exit"):
            return
        if line.strip().startswith(".") and not text:
            yield line.strip()
            continue
        # A semicolon in a string or a comment is no token.
        content, start = f"{text}\n{line}".strip().encode(), 0
        for at in _tokens(content.decode()):
            if content[at : at + 1] == b";":
                yield content[start : at + 1].decode()
                start = at + 1
        text = content[start:].decode().strip()
        text = text if "/*" in text or _tokens(text) else ""
    if text and not interactive:
        yield text


def _tokens(text: str) -> list[int]:
    """The bytes at which they start, less comments."""
    return [at for at, kind in duckdb.tokenize(text) if kind != duckdb.token_type.comment]
