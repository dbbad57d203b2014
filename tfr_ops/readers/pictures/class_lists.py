"""A source may list its classes several times. The lists have to agree."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from tfr_ops.errors import DataError
from tfr_ops.findings import quoted


def require_agreement(lists: Mapping[str, Sequence[str]], fix: str, first_label: int = 0) -> None:
    """A list may be longer than another, since classes are added over time, and may have "" for a number.

    Args:
        lists: The names in the order of their numbers, by the file that has them.
        fix: The last sentence of the error.
        first_label: The number of the first name.
    """
    distinct = {tuple(names): file for file, names in reversed(list(lists.items()))}
    for (names, file), (other_names, other_file) in combinations(reversed(distinct.items()), 2):
        for number, (name, other) in enumerate(zip(names, other_names, strict=False), first_label):
            if name and other and _plain(name) != _plain(other):
                raise DataError(
                    f"{file} and {other_file} number the classes differently: "
                    f"{number} is {quoted(name)} in the first, and {quoted(other)} in the second. {fix}"
                )


def _plain(name: str) -> str:
    """Some tools write a space as an underscore or a hyphen."""
    return re.sub(r"[\s_-]+", " ", name.casefold())
