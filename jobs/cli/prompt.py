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
        text = f"{text}\n{line}".strip()
        # A semicolon in a string or a comment is no token.
        ended = any(text.encode()[at : at + 1] == b";" for at, _ in duckdb.tokenize(text)[-1:])
        if ended or text.startswith("."):
            yield text
            text = ""
    if text and not interactive:
        yield text
