"""The errors that users see. Each kind has the exit code of the command."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class TfrOpsError(Exception):
    """An error whose message names the place and the fix, and needs no traceback."""

    exit_code = 1


class StoreError(TfrOpsError):
    """The machine or the store failed, so a retry may help."""


class UsageError(TfrOpsError, ValueError):
    """The call or the spec is wrong."""

    exit_code = 2


class DataError(TfrOpsError):
    """The data is at fault."""

    exit_code = 3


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
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def require_known(owner: str, noun: str, name: str | None, known: Collection[str]) -> None:
    """None, which is a name that was not given, passes."""
    if name is not None and name not in known:
        raise UsageError(f'{owner} has no {noun} "{name}". {suggest(name, filter(None, known))}')


class NotInGraph(UsageError):
    """Something that has no form in TensorFlow ops. The preprocessing layer adds the name of the step."""
