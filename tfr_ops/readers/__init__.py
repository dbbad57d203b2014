"""Source formats. A new one is a file with a Reader, and a line in READERS."""

import math
from collections.abc import Sequence

from tfr_ops.catalog import WHOLE
from tfr_ops.errors import DataError, UsageError, suggest
from tfr_ops.findings import errors_among
from tfr_ops.readers.archives.listing import ArchiveListing
from tfr_ops.readers.base import Reader
from tfr_ops.readers.columns import folded, wanted
from tfr_ops.readers.listing.companions import table_files
from tfr_ops.readers.listing.files import Listing
from tfr_ops.registry import Registry
from tfr_ops.spec import Feature, Features, Spec
from tfr_ops.storage import ObjectInfo, Store, StoreAccess, fetch_ahead

READERS = Registry(
    "readers",
    "tfr_ops.readers.base:Reader",
    {
        "audio_folder": "tfr_ops.readers.audio_folder.reader:AudioFolderReader",
        "avro": "tfr_ops.readers.avro.reader:AvroReader",
        "coco": "tfr_ops.readers.coco.reader:CocoReader",
        "csv": "tfr_ops.readers.csv.reader:CsvReader",
        "dataset": "tfr_ops.readers.dataset:DatasetReader",
        "delta": "tfr_ops.readers.tables.reader:DeltaReader",
        "iceberg": "tfr_ops.readers.tables.reader:IcebergReader",
        "image_folder": "tfr_ops.readers.image_folder.reader:ImageFolderReader",
        "jsonl": "tfr_ops.readers.jsonl.reader:JsonReader",
        "parquet": "tfr_ops.readers.parquet.reader:ParquetReader",
        "tfrecord": "tfr_ops.readers.tfrecord.reader:TfRecordReader",
        "voc": "tfr_ops.readers.voc.reader:VocReader",
        "webdataset": "tfr_ops.readers.webdataset.reader:WebDatasetReader",
        "yolo": "tfr_ops.readers.yolo.reader:YoloReader",
    },
)


def reader_class(name: str) -> type[Reader]:
    return READERS.load(name)


def declared_features(spec: Spec) -> Features:
    """The spec's features, or those that its format brings. The source is looked at only if the spec has neither."""
    name = spec.source.format
    if name is not None and name not in READERS:
        raise spec.origin.error(("source", "format"), f'unknown format "{name}". {suggest(name, READERS.names())}')
    has_only_a_label = spec.features.keys() == {"label"} and spec.features["label"].type == "class_label"
    if name is None and (has_only_a_label or not spec.features):
        name = _format_of_files(spec)
    if has_only_a_label and name in ("image_folder", "audio_folder"):  # Labels without their files are of no use.
        return reader_class(name).default_features() | spec.features
    features = spec.features or (reader_class(name).default_features() if name else {})
    if not features:
        raise spec.origin.error((), 'the key "features" is required. `tfr-ops init SOURCE` writes it for you')
    for name in features:
        _require_segment_times(spec, name, features)
    return {name: _with_image(spec, name, features) for name in features}


def _require_segment_times(spec: Spec, name: str, features: Features) -> None:
    segment = features[name].segment
    for time in filter(None, (segment.start, segment.end, segment.duration) if segment else ()):
        if time not in features:
            fault = f'`segment` names "{time}", which is no feature. {suggest(time, features)}'
            raise spec.origin.error(("features", name), fault)


def _format_of_files(spec: Spec) -> str | None:
    """The format of the source's last partition. None if it has no files yet."""
    source = spec.source
    access = StoreAccess.from_environment("source")
    listing = ArchiveListing(source.uri, None, access, source.storage_options, source.encoding)
    if objects := some_objects(listing, partitions=1):
        return detect_format(listing.store, objects, spec.features)
    if not spec.features and not source.partitioned:
        raise spec.origin.error(("source",), f"{source.uri} holds no file, and the spec has no `features`")
    return None


def _with_image(spec: Spec, name: str, features: Features) -> Feature:
    """A mask that does not say which image it lies over belongs to the only one."""
    feature = features[name]
    if feature.type != "mask":
        return feature
    images = [other for other in features if features[other].type == "image"]
    if feature.of in images or not (images or feature.of):
        return feature
    if feature.of is None and len(images) == 1:
        return feature.changed(of=images[0])
    fix = f"Choose from {', '.join(images)}" if images else "Declare one, or leave `of` out"
    raise spec.origin.error(("features", name), f"`of` must name the image feature that the mask lies over. {fix}")


def some_objects(listing: Listing, partitions: int = 60) -> Sequence[ObjectInfo]:
    """All of a source's objects, or those of some partitions from all over it, the last among them."""
    if "{partition" not in listing.uri:
        objects, notes, _ = listing.files(WHOLE)
        if not objects and (errors := errors_among(notes)):
            raise DataError(errors[0].message)
        return objects
    names = listing.partitions()
    step = max(1, math.ceil(len(names) / partitions))
    chosen = names[::-step][::-1]
    return [info for objects in fetch_ahead(listing.objects, chosen) for info in objects]


def detect_format(store: Store, objects: Sequence[ObjectInfo], features: Features | None = None) -> str:
    """The format of a source that does not name its own: of the readers that recognise it, the highest in priority."""
    tables = table_files(store, objects) or objects
    readers = {name: reader_class(name) for name in READERS.names()}
    columns = set(map(folded, wanted(features or {})))
    if columns and columns <= readers["image_folder"].default_features().keys():  # Its label files are not asked for.
        readers = {name: reader for name, reader in readers.items() if name not in ("voc", "yolo", "webdataset")}
    if columns and not any(column.startswith("image/") for column in wanted(features or {})):
        readers.pop("yolo", None)  # The features are those of a table that lies in its folder.
    for priority in sorted({reader.priority for reader in readers.values()}, reverse=True):
        formats = [
            name
            for name, reader in readers.items()
            if reader.priority == priority
            and reader.recognises(store, objects if reader.loads_images or reader.holds_files else tables)
        ]
        if len(formats) > 1:
            raise UsageError(f"{store.uri()} could be {' or '.join(formats)}. Choose one with `format` in the source.")
        if formats:
            return formats[0]
    raise AssertionError("The CSV reader recognises anything.")
