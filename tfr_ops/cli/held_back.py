"""What `gc` says about data that it leaves."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfr_ops.wording import listed, plural

if TYPE_CHECKING:
    from tfr_ops.catalog.retention import HeldBack


def held_back_notes(held: "HeldBack") -> Iterator[str]:
    for name, version in held.tags.items():
        yield f'The tag "{name}" keeps version {version} and its data. `tfr-ops tag DATASET {name} --delete` frees it.'
    if held.blocked:
        names = listed(name or "the data" for name in held.blocked)
        yield f"The blocked build of {names} is kept until it is accepted, rejected or replaced."
    if held.runs:
        yield f"Old reports, constants and schemas are kept for {plural(held.runs, 'run')} in progress."
    if held.rebuilds:
        yield "The draft of a rebuild keeps its builds until the dataset's next version."
    if held.erasures:
        yield "Nothing is removed while an erasure has not finished. Run that `tfr-ops erase` again."
