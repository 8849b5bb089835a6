"""The error that users are meant to read."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from .log import log

INTERRUPTED = 130


class DrqnError(Exception):
    """An error of input or of a run, whose message is one sentence that names the cause."""


class DivergedError(DrqnError):
    """An error that says the learner's weights are no longer finite, or worth saving."""


class IgnoredSettingError(DrqnError):
    """An error that names a setting which was given but would have no effect."""

    name: str


def suggestion(name: str, known: Iterable[str], otherwise: str = ".") -> str:
    """The end of a sentence about an unknown name: the closest known one, if any is close."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower()[:200], by_lowercase, n=1)
    return f"; did you mean {by_lowercase[matches[0]]}?" if matches else otherwise


def describe(error: BaseException) -> str:
    """A foreign exception on one line."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__


@contextmanager
def wrap_errors(activity: str) -> Iterator[None]:
    """Turns an exception from code that is not ours, such as an environment's, into a sentence."""
    try:
        yield
    except DrqnError:
        raise
    except Exception as error:
        raise DrqnError(f"{activity} failed ({describe(error)}).") from error


def exit_status(command: Callable[[], object]) -> int:
    """Runs a command, and turns its failure into one line."""
    try:
        command()
    except DrqnError as error:
        log(f"drqn: {error}")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
