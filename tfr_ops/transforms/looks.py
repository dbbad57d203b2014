"""How each image looks, which the gate judges. It is measured once, when the image is decoded for its conversion.

So it describes an image before any `resize`. Only an image that a user's code has changed is measured again.
"""

import pyarrow as pa

from tfr_ops.records.arrays import whole
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import origins_of

LOOKS = "__looks"
"""A column of work files, which transforms never see: a struct with a cell for each image feature.

A cell is a record of `media.looks.LOOKS`, and then the name of the image's file.
"""


def without_looks(table: pa.Table) -> pa.Table:
    return table.drop_columns([LOOKS]) if LOOKS in table.column_names else table


def with_looks_after(step: Transform, before: pa.Table, after: pa.Table) -> pa.Table:
    """`after`, which the step has made of `before`, with its LOOKS. An image that it has made anew gets no cell."""
    if LOOKS not in before.column_names:
        return after
    origins = origins_of(after, before)
    looks = whole(before[LOOKS].take(origins))
    measured = {field.name: looks.field(field.name) for field in looks.type}
    cells = {}
    for name, feature in step.features.items():
        lineage = step.lineage.get(name)
        source = name if lineage is None else (lineage.continues or lineage.original)
        if source not in measured or feature.type != "image":
            continue
        cells[name] = measured[source]
        if step.expands or (lineage and lineage.effect == "revised"):
            cells[name] = _measured_again(cells[name], before[source].take(origins), after[name])
    return after.append_column(LOOKS, pa.StructArray.from_arrays([*cells.values()], [*cells])) if cells else after


def _measured_again(cells: pa.Array, old_images: pa.ChunkedArray, new_images: pa.ChunkedArray) -> pa.Array:
    from tfr_ops.media import looks, stored

    def cell_for(cell: bytes | None, old: bytes | None, new: bytes | None) -> bytes | None:
        if new == old:
            return cell
        measures = new and stored.looks_of(new)
        file_name = cell[looks.LOOKS.itemsize :] if cell else b""
        return measures + file_name if measures else None

    columns = cells.to_pylist(), old_images.to_pylist(), new_images.to_pylist()
    return pa.array(map(cell_for, *columns), pa.binary())
