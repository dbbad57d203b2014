"""What a source's own metadata says about a column."""

from collections.abc import Iterable
from typing import NamedTuple

from tfr_ops.readers.drafting.guess import Settings

IMAGE_LIST = "It is a list of images, kept as encoded bytes. To check and decode them, give it the type image."


class Hint(NamedTuple):
    settings: Settings
    """With a `type` they replace the guess, and without one they add to it. Any dimension may be None."""
    note: str = ""
    """What the user should know, since the spec cannot say it."""


def agreed(files: Iterable[dict[str, Hint]], *, by_name: bool) -> dict[str, Hint]:
    """The hints of several files as one. `by_name` says whether a run reads each file's labels by its own names."""
    hints: dict[str, Hint] = {}
    for file_hints in files:
        for column, hint in file_hints.items():
            first = hints.setdefault(column, hint)
            if first == hint:
                continue
            if by_name and "names" in first.settings and "names" in hint.settings:
                names = first.settings["names"]
                names = [*names, *(name for name in hint.settings["names"] if name not in names)]
                hints[column] = first._replace(settings=first.settings | {"names": names})
            else:
                hints[column] = Hint({}, "The files' metadata differs on it. Check that it means the same in all.")
    return hints
