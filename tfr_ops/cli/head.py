"""`tfr-ops head`."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    partition_option,
    print_json,
    print_table,
    size_text,
    version_option,
)
from tfr_ops.errors import UsageError, require_known
from tfr_ops.wording import plural

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog, Manifest, Shard, Version
    from tfr_ops.expressions.expression import Condition
    from tfr_ops.spec import Features
    from tfr_ops.storage import Store

_WIDTH = 28
"""The most characters that a value gets in the table."""


class _Record(NamedTuple):
    values: dict[str, Any]
    origins: list[dict[str, Any]]


@click.command()
@dataset_argument
@click.option("-n", "--records", "count", type=click.IntRange(min=1), default=5, show_default=True, help="How many.")
@click.option("--split", help="By default, train first.")
@click.option("--where", metavar="SQL", help="Only records for which this condition is true, as in `filter`.")
@click.option("--save", metavar="FOLDER", help="Write their pictures, with boxes and masks drawn in, and their clips.")
@click.option("--origin", is_flag=True, help='With --json, add where each record comes from, as "__origin".')
@version_option
@partition_option
@json_option
def head(
    dataset: str,
    count: int,
    split: str | None,
    where: str | None,
    save: str | None,
    origin: bool,
    version: str | None,
    partition: str | None,
    as_json: bool,
) -> None:
    """Print the first records, decoded, and where they come from."""
    from tfr_ops.catalog.tracing import ORIGIN

    catalog = open_catalog(dataset)
    chosen = catalog.version(version)
    require_known(catalog.uri, "split", split, chosen.all_splits)
    require_known(catalog.uri, "partition", partition, chosen.partitions)
    found = list(islice(_records(catalog, chosen, split, partition, count, where), count))
    records = [record.values for record in found]
    if save:
        _save(records, chosen, save)
    if as_json:
        print_json([record.values | {ORIGIN: record.origins} for record in found] if origin else records)
    elif not records:
        click.echo(f"No record of version {chosen.version} matches.")
    else:
        rows = [[name, *(_brief(record[name]) for record in records)] for name in chosen.contract.features]
        print_table(["feature", *(f"record {number}" for number in range(len(records)))], rows)
        _print_origins(found)


def _print_origins(records: list[_Record]) -> None:
    """Below the features, since a file's name would make each record's column too wide."""
    from tfr_ops.catalog.tracing import describe_origins

    rows = [[str(number), describe_origins(record.origins)] for number, record in enumerate(records) if record.origins]
    if rows:
        click.echo()
        print_table(["record", "origin"], rows)


def _records(
    catalog: "Catalog", version: "Version", split: str | None, partition: str | None, count: int, where: str | None
) -> Iterator[_Record]:
    from tfr_ops.catalog.held_out import shards_as_read
    from tfr_ops.spec.splits import training_split

    features = version.contract.features
    condition = _condition(where, features) if where is not None else None
    for name in sorted(version.closed_partitions) if partition is None else [partition]:
        manifest = catalog.manifest_of(version, name)
        shards = shards_as_read(version.held_out, manifest.partition, manifest.shards)
        training = training_split(shard.split for shard in shards)
        for shard in sorted(shards, key=lambda shard: shard.split != training):
            if split in (None, shard.split):
                yield from _shard_records(catalog.store, manifest, shard, features, count, condition)


def _shard_records(
    store: "Store", manifest: "Manifest", shard: "Shard", features: "Features", count: int, where: "Condition | None"
) -> Iterator[_Record]:
    """Those that match. No more than `count` of them are wanted."""
    import numpy as np

    from tfr_ops.catalog.shards import read_shard
    from tfr_ops.catalog.tracing import describe_origins, known_origins
    from tfr_ops.features.text import to_records
    from tfr_ops.records.arrays import from_numpy, to_numpy
    from tfr_ops.records.codec import decode
    from tfr_ops.records.framing import payloads

    first_row = 0
    for frames in read_shard(store, shard, block_size=2**20):
        table = decode(payloads(frames if where else frames[:count]), features)
        rows = np.arange(len(table))
        if where:
            keep, faults = where.matches(table)
            if faults:
                [origins] = known_origins(store, manifest, shard, np.array([first_row + faults[0].row]))
                raise UsageError(f"--where fails for {describe_origins(origins) or 'a record'}: {faults[0].message}")
            rows = np.flatnonzero(to_numpy(keep))[:count]
        if len(rows):
            records = to_records(table.take(from_numpy(rows)))
            yield from map(_Record, records, known_origins(store, manifest, shard, first_row + rows))
        first_row += len(frames)


def _condition(text: str, features: "Features") -> "Condition":
    from tfr_ops.expressions.expression import Condition
    from tfr_ops.spec.origin import Origin
    from tfr_ops.transforms.context import TransformContext

    return Condition(text, features, TransformContext(text, features, Origin("--where", Path.cwd()), ()))


def _save(records: list[dict[str, Any]], version: "Version", folder: str) -> None:
    from tfr_ops.report.previews import previews
    from tfr_ops.storage import StoreAccess, open_store

    if not any(feature.is_media for feature in version.contract.features.values()):
        raise UsageError("--save writes images, masks and audio, and this dataset has none. Use --json.")
    store = open_store(folder, StoreAccess.from_environment("destination"))
    saved = 0
    for number, record in enumerate(records):
        for name, content in previews(record, version.contract.features):
            store.write(f"{number}-{name}", content)
            saved += 1
    store.tidy()
    click.echo(f"Saved {plural(saved, 'file')} in {store.uri()}.", err=True)


def _brief(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{_picture(value)}{size_text(len(value))}>"
    if isinstance(value, list):
        return _brief_list(value)
    if value is None:
        return "(missing)"
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."


def _brief_list(values: list[Any]) -> str:
    """Whole items, at least one. If some are left out, it says how many there are."""
    items = list(map(_brief, values[:_WIDTH]))
    if len(items) == len(values) and len(", ".join(items)) + 2 <= _WIDTH:
        return f"[{', '.join(items)}]"
    while len(items) > 1 and len(", ".join(items)) > _WIDTH // 2:
        items.pop()
    if len(values) > 1:
        items.append(f"... {len(values):,} values")
    return f"[{', '.join(items)}]"


def _picture(data: bytes) -> str:
    """The format and size of an image, to stand before its bytes. It is empty for anything else."""
    from PIL import Image

    from tfr_ops.media.formats import BadImage, reading

    with suppress(BadImage), reading("image"), Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
        return f"{image.format} {image.width}x{image.height}, "
    return ""
