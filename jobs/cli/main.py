"""The entry point: messages, and errors as exit statuses."""

from __future__ import annotations

import logging
import os
import sys

from lake.errors import InputError, LakeError, one_line
from lake.jobs.cli.commands import app

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


class _Messages(logging.Handler):
    """Looks up standard error each time, so that a progress bar can keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    logger = logging.getLogger("lake")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="strainlake")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # Whoever was reading, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if logger.isEnabledFor(logging.DEBUG):
            raise
        hint = "" if isinstance(error, LakeError) else " (--debug shows the traceback)"
        print(f"error: {one_line(error)}{hint}", file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, InputError) else FAILED)
