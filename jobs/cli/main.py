"""The entry point: messages, and errors as exit statuses."""

from __future__ import annotations

import gc
import io
import logging
import os
import sys

from lake.errors import InputError, LakeError, one_line, redact
from lake.jobs.cli.commands import app

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


class _Messages(logging.Handler):
    """Looks up standard error each time, so that a progress bar can keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(redact(self.format(record)), file=sys.stderr, flush=True)


def _lake_first(arguments: list[str]) -> list[str]:
    """Accept --lake after the verb too.

    >>> _lake_first(["status", "--lake", "L"])
    ['--lake', 'L', 'status']
    """
    if "--lake" not in arguments[:-1]:
        return arguments
    at = arguments.index("--lake")
    return arguments[at : at + 2] + arguments[:at] + arguments[at + 2 :]


def main() -> None:
    logger = logging.getLogger("lake")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(_lake_first(sys.argv[1:]), prog_name="strainlake")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # Python would wait for threads that wait for a server.
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
    except Exception as error:
        if logger.isEnabledFor(logging.DEBUG):
            raise
        hint = "" if isinstance(error, LakeError | OSError) else " (--debug shows the traceback)"
        print(f"error: {one_line(error)}{hint}", file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, InputError) else FAILED)
    finally:
        gc.freeze()  # Or Python would search all its objects for garbage as it exits.
