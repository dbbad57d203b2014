"""The errors that users see. Each kind has the exit code of the command."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

_MAX_CHOICES_LISTED = 20


class TfrOpsError(Exception):
    """An error that is shown to the user without a traceback.

    Like any exception, it is made from its message: what is wrong, where, and what to do about it.

    Attributes:
        exit_code: What the `tfr-ops` command exits with when it meets this kind of error.
    """

    exit_code = 1


class StoreError(TfrOpsError):
    """The machine or the store failed, so a retry may help."""


class UsageError(TfrOpsError, ValueError):
    """The call or the spec is wrong."""

    exit_code = 2


class DataError(TfrOpsError):
    """The data is at fault."""

    exit_code = 3


def error_of_process(exit_code: int, message: str) -> TfrOpsError:
    """The error with which another process of ours has ended."""
    kinds = {kind.exit_code: kind for kind in (UsageError, DataError)}
    return kinds.get(exit_code, StoreError)(message)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    folded = {candidate.casefold().strip(): candidate for candidate in known}
    matches = get_close_matches(name.casefold().strip(), folded, n=1)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    if match := nearest(name, names):
        return f'Did you mean "{match}"?'
    if not names:
        return "There are none to choose from."
    choices = ", ".join(names[:_MAX_CHOICES_LISTED])
    if len(names) > _MAX_CHOICES_LISTED:
        choices += ", ..."
    return f"Choose from: {choices}."


def require_known(owner: str, noun: str, name: str | None, known: Collection[str]) -> None:
    """Raise a UsageError unless `name` is among the known ones. None means that no name was given, and passes."""
    if name is not None and name not in known:
        raise UsageError(f'{owner} has no {noun} "{name}". {suggest(name, filter(None, known))}')


class NotInGraph(UsageError):
    """Something that has no form in TensorFlow ops. The preprocessing layer adds the name of the step."""
