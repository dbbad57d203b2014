"""What `gc` says about data that it leaves, for someone who has to erase a record."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfr_ops.cli.common import plural
from tfr_ops.wording import listed

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog
    from tfr_ops.catalog.retention import HeldBack


def held_back_notes(catalog: "Catalog", held: "HeldBack", *, asked_for_removal: bool) -> Iterator[str]:
    from tfr_ops.catalog.needs import judged_against_removed_data

    for name, version in held.tags.items():
        yield f'The tag "{name}" keeps version {version} and its data. `tfr-ops tag DATASET {name} --delete` frees it.'
    if held.blocked:
        names = listed(name or "the data" for name in held.blocked)
        yield f"The blocked build of {names} is kept until it is accepted, rejected or replaced."
    if held.runs:
        yield f"Old reports, constants and schemas are kept for {plural(held.runs, 'run')} in progress."
    if held.rebuilds:
        yield "The draft of a rebuild keeps its builds until the dataset's next version."
    if asked_for_removal and (latest := catalog.latest()):
        if quoting := judged_against_removed_data(catalog, latest):
            yield (
                f"The report of {listed(name or 'the data' for name in quoting)} may quote data that was replaced or "
                "dropped. `tfr-ops run SPEC --rebuild` makes the reports anew."
            )
        if any(side.keeps_values for side in latest.contract.plan.sides.values()):
            yield "A join with `changes: keep` keeps values that have left its side, for as long as their records stay."
        if latest.contract.plan.growing:
            yield "Ids that grow keep every value that ever had one. To forget some, rebuild once without `grow`."
