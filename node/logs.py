"""Logging that keeps patients' names and ids out of the log."""

import logging
import traceback

from pipelines.errors import InputError

log = logging.getLogger("coread")

_OURS = ("coread", "node", "pipelines")


def configure_logging(role: str) -> None:
    """Log to standard error under a process's role, without what libraries quote."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"%(asctime)s %(levelname)s {role}: %(message)s"))
    handler.addFilter(_without_quoted_data)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)


def log_failure(what: str, error: BaseException) -> None:
    """Log where it failed but not the error's text, which may quote a header."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", what, type(error).__name__, frames.rstrip())


def describe(error: BaseException) -> str:
    """An error's text for the ledger, which is as private as the images."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{error}"[:500]


def _without_quoted_data(record: logging.LogRecord) -> bool:
    # These libraries quote the values that they dislike, patients' names among them.
    if record.name.startswith(("pydicom", "highdicom", "pynetdicom", "py.warnings")):
        return False
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__))
        record.exc_info, record.exc_text = None, f"{frames}{type(error).__name__}"
    return True
