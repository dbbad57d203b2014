"""Reading the raw requests that a served model has logged."""

from dataclasses import dataclass

import pyarrow as pa

from tfr_ops.catalog import WHOLE
from tfr_ops.errors import DataError
from tfr_ops.findings import Reject, errors_among
from tfr_ops.plan.route import Route
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.columns import match_columns
from tfr_ops.readers.conform import conform, with_folders
from tfr_ops.readers.privacy import hide_in_rejects
from tfr_ops.readers.source import SourceFiles
from tfr_ops.records.arrays import whole
from tfr_ops.serving.requests import masked
from tfr_ops.spec import Feature, Spec

MAX_RECORDS = 1_000_000


@dataclass(frozen=True)
class Logs:
    table: pa.Table
    rejects: list[Reject]
    absent: set[str]
    """The features that have no column. In the table they are null."""
    unused: list[str]
    """The columns that no feature reads."""


def read_logs(spec: Spec, route: Route, hidden: frozenset[str]) -> Logs:
    """The first records. A feature is found under its source's column names or its own, and may be missing."""
    features = route.inputs | route.extra_inputs
    lenient = {name: feature.changed(optional=True, column=route.keys_of(name)) for name, feature in features.items()}
    masks = {name: mask for name in features if (mask := route.mask_of(name))}
    lenient |= dict.fromkeys(masks.values(), Feature(type="string", optional=True))
    inputs = SourceFiles(spec, lenient, hidden.intersection(features)).pin(WHOLE).require_intact()
    tables = []
    rejects = list[Reject]()
    absent = set(features)
    unused = dict[str, None]()
    records_read = 0
    pieces = inputs.reader.plan(inputs.data) if inputs.objects else ()
    for chunk in (item for piece in pieces for item in inputs.reader.read([piece]) if isinstance(item, Chunk)):
        if errors := errors_among(chunk.findings):
            raise DataError(errors[0].message)
        rejects += hide_in_rejects(chunk.rejects, inputs.reader)
        for conformed in conform(chunk, inputs.reader):
            tables.append(conformed.table)
            rejects += conformed.rejects
        matched = match_columns(lenient, with_folders(chunk).column_names)
        used = {column for columns in matched.values() for column in columns}
        absent -= matched.keys()
        unused |= dict.fromkeys(column for column in (*chunk.table.column_names, *chunk.unread) if column not in used)
        records_read = sum(map(len, tables)) + len(rejects)
        if records_read >= MAX_RECORDS:
            break
    if not records_read:
        raise DataError(f"{spec.source.uri} holds no records.")
    table = pa.concat_tables(tables)
    columns = {name: table[name] for name in features}
    columns |= {name: masked(whole(table[name]), whole(table[mask])) for name, mask in masks.items()}
    return Logs(pa.table(columns), rejects, absent, list(unused))
