"""What the library logs as a warning, the command line says."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from hpo.cli.output import say


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}")


@contextmanager
def showing_warnings() -> Iterator[None]:
    handler, loggers = _Handler(logging.WARNING), [logging.getLogger(n) for n in ("hpo", "oneshot")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
