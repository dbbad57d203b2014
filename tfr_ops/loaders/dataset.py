"""One version of a dataset, opened for training."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfr_ops.catalog import Catalog, Partition, Shard, Version
from tfr_ops.catalog.classes import merge_classes, source_class_names
from tfr_ops.catalog.ids import UNDONE
from tfr_ops.catalog.version import records_by_split
from tfr_ops.errors import UsageError, require_known, suggest
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.cache import Cache
from tfr_ops.loaders.for_arrow import ArrowOptions, arrow_reader
from tfr_ops.loaders.for_numpy import NumpyLoader
from tfr_ops.loaders.for_tensorflow import tf_dataset
from tfr_ops.loaders.images import common_size
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.source import RecordSource, source_options
from tfr_ops.loaders.where import RecordFilter
from tfr_ops.media.boxes import COCO_LABEL
from tfr_ops.profiles.timeline import natural_key
from tfr_ops.records.tf_spec import feature_spec
from tfr_ops.spec import Features
from tfr_ops.storage import fetch_ahead

if TYPE_CHECKING:
    from tfr_ops.loaders.requests import Requests

_READ_AT_ONCE = 100
"""A longer list of partitions is read when it is first needed, so that opening takes only a few requests."""


def open_dataset(
    uri: str | os.PathLike[str],
    version: int | str | None = None,
    partitions: Iterable[str] | str | None = None,
    *,
    last: int | None = None,
    open_windows: bool = False,
    cache_dir: str | Path | None = None,
    cache_size: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> "Dataset":
    """Open the dataset at `<destination>/<name>`, in a folder or a bucket.

    `version` is a number or a tag; without it, the latest at this moment. `partitions` keeps only those, and
    `last` the newest that many, which are the last in the order of their names (day-9 before day-10).
    A partition whose labels are still due, since the window of a join is open, is left out unless `partitions` names
    it or `open_windows` is true.
    Shards from a bucket pass through a cache in `cache_dir` (~/.cache/tfr-ops) of at most `cache_size` ("20GiB").
    `storage_options` are the store's settings, as in a spec.
    """
    cache = Cache(cache_dir, cache_size)
    catalog = Catalog.open(os.fspath(uri), options=storage_options)
    chosen = catalog.version(version)
    if last is not None:
        if partitions is not None:
            raise UsageError("`last` and `partitions` both choose partitions. Give only one.")
        if isinstance(last, bool) or not isinstance(last, Integral) or last < 1:
            raise UsageError(f"last={last!r} is invalid. Give a number of partitions, at least 1.")
        names = chosen.partitions if open_windows else chosen.closed_partitions
        partitions = sorted(names, key=natural_key)[-last:] or None
    return Dataset(catalog, chosen, partitions, cache, open_windows=open_windows, is_latest=version is None)


class Dataset:
    """What `open_dataset` returns. It stays at its version, whatever is published later.

    `to_tf`, `to_torch` and `to_numpy` give the same batches, and take the same options:

    features, label      names to keep; with a label, batches are (features, label)
    one_hot              a class_label label as a float32 vector
    masks                add "<name>_mask", false where a value is a default or padding
    pad_to, ragged       for variable lengths, instead of padding to the longest of the batch
    image_size           (height, width) to resize to; decode_images=False gives the stored bytes
    shuffle, seed        a new order in each epoch
    epoch, first_batch   where to start
    drop_remainder       only full batches
    rank, world_size     this process's share; every rank gets the same number of batches
    threads              how many decode
    where                a SQL condition that records must meet
    transform            a function (record, rng) -> record, for each record
    """

    def __init__(
        self,
        catalog: Catalog,
        version: Version,
        partitions: Iterable[str] | None,
        cache: Cache | None = None,
        *,
        open_windows: bool = False,
        is_latest: bool = False,
    ) -> None:
        self._catalog = catalog
        self._cache = cache or Cache()
        self._latest_since = version.created if is_latest else None
        self._spec = version.made_by.get("spec")
        self._shards: dict[str, list[Shard]] = {}
        self._selections: dict[tuple[str, str | None], RecordSelection] = {}
        self._known_splits = list(version.all_splits)
        self._splits = version.all_splits
        self._left_out = [] if open_windows or partitions is not None else version.open_windows
        self._entries: Mapping[str, Partition] = version.partitions
        if self._left_out:
            self._entries = version.closed_partitions
            self._splits = version.splits
        elif partitions is None and len(version.partitions) <= _READ_AT_ONCE:
            self._entries = dict(version.partitions.items())
        if partitions is not None:
            names = [partitions] if isinstance(partitions, str) else [str(name) for name in partitions]
            for name in names:
                require_known(f"Version {version.version} of {self.uri}", "partition", name, version.partitions)
            if not names:
                raise UsageError("`partitions` is empty. Name some, or leave it out for all.")
            self._entries = {name: version.partitions[name] for name in names}
            self._splits = records_by_split(self._entries.values())
        self._version = version.version
        self._contract = version.contract

    def __repr__(self) -> str:
        counts = ", ".join(f"{records:,} in {split}" for split, records in self.splits.items())
        return f"<Dataset {self.uri}, version {self.version}: {counts or 'no records'}>"

    @property
    def uri(self) -> str:
        return self._catalog.uri

    @property
    def version(self) -> int:
        return self._version

    @property
    def partitions(self) -> list[str]:
        return sorted(self._entries)

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each."""
        return dict(self._splits)

    @property
    def features(self) -> Features:
        return dict(self._contract.features)

    @cached_property
    def constants(self) -> dict[str, dict[str, Any]]:
        """What the transforms fitted, as `constants[feature][operation]`, to do the same at serving time.

        Where an operation is applied to a feature again, the later ones are named `standardize_2` and so on.
        """
        constants: dict[str, dict[str, Any]] = {}
        steps = self._constants_by_step
        for step in sorted(steps, key=lambda label: [part.zfill(9) for part in label.split(".")]):
            operation = step.rpartition(".")[2]
            for name, values in steps[step].items():
                known = constants.setdefault(name, {})
                keys = (f"{operation}_{number}" if number > 1 else operation for number in count(1))
                known[next(key for key in keys if key not in known)] = values
        return constants

    @cached_property
    def _constants_by_step(self) -> dict[str, Any]:
        constants = self._catalog.constants(self._contract.constants)
        return {label: step for label, step in constants.items() if label != UNDONE}

    def class_names(self, feature: str) -> list[str]:
        """The classes of a class_label, in the order of their numbers."""
        labels = {name: label.names for name, label in self.features.items() if label.names is not None}
        if feature not in labels and feature in self.features:  # COCO, VOC and YOLO number their classes themselves.
            classes = merge_classes(
                fetch_ahead(
                    lambda entry: self._catalog.manifest(entry.build, entry.manifest_sha256).classes or {},
                    self._entries.values(),
                )
            )
            if names := source_class_names(self._contract, feature, classes):
                return names
        require_known(self.uri, "class_label", feature, labels)
        return list(labels[feature])

    def num_records(self, split: str | None = None) -> int:
        """Of one split, or of all."""
        if split is None:
            return sum(self.splits.values())
        if split not in self._known_splits:
            raise UsageError(
                f'Version {self.version} of {self.uri} has no records in a split "{split}". '
                f"{suggest(str(split), self._known_splits)}"
            )
        return self.splits.get(split, 0)

    def feature_spec(self) -> dict[str, Any]:
        """The description for `tf.io.parse_example` that the gate parsed every record with."""
        return feature_spec(self.features)

    def files(self, split: str = "train") -> list[str]:
        """The paths or URIs of a split's shards, for other readers."""
        return [self._catalog.store.uri(shard.path) for shard in self.shards(split)]

    def log_to_mlflow(self, context: str = "training", *, run_id: str | None = None) -> Any:
        """Record this version as a dataset input of MLflow's active run, or of the one that is named."""
        from tfr_ops.loaders.for_mlflow import log_input

        return log_input(self, [self._entries[name].content for name in self.partitions], context, run_id)

    def to_tf(self, split: str = "train", batch_size: int = 32, *, graph: bool = False, **options: Any) -> Any:
        """A tf.data.Dataset of known length and shapes. With `graph`, it has no call into Python."""
        return tf_dataset(self._batches(split, batch_size, options), graph=graph)

    def to_torch(self, split: str = "train", batch_size: int = 32, **options: Any) -> Any:
        """An IterableDataset of whole batches. It finds `rank` and `world_size` when a loop starts."""
        from tfr_ops.loaders.for_torch import TorchLoader

        return TorchLoader(self._batches(split, batch_size, options))

    def to_numpy(self, split: str = "train", batch_size: int = 32, **options: Any) -> NumpyLoader:
        """An iterable of batches of NumPy arrays. See `Dataset` for the options."""
        return NumpyLoader(self._batches(split, batch_size, options))

    def source(self, split: str = "train", *, cache: bool = False, **options: Any) -> RecordSource:
        """Random access to single records, as a Grain data source and a map-style PyTorch dataset.

        It takes the options that shape a record, and `where`. From a bucket it fetches only the records that are
        asked for, or with `cache` their whole shards.
        """
        chosen = source_options(options)
        decoder = BatchDecoder(self._sized_features(chosen), chosen, self.uri)
        return RecordSource(split, self._selection(split, chosen.where), decoder, cache=cache)

    def to_arrow(self, split: str = "train", **options: Any) -> pa.RecordBatchReader:
        """The stored values, with nulls, text, timestamps and class names as such. It takes `features` and `where`."""
        chosen = ArrowOptions.of_call(**options)
        return arrow_reader(self._catalog.store, self.shards(split), self.features, chosen)

    def preprocess(
        self,
        rows: Any,
        features: Iterable[str] | None = None,
        *,
        code: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """For raw records (dicts, a DataFrame or a table), the batch that `to_numpy` would give for the stored ones.

        It needs only the inputs of `features`. `code` is the folder of the spec's Python modules, if that is not on
        Python's path. The options are masks, pad_to, ragged, decode_images and image_size.
        """
        return self._requests.preprocess(rows, features, code, options)

    def preprocessing_layer(self, features: Iterable[str] | None = None) -> Any:
        """The same as a Keras layer of TensorFlow ops, which takes a dict of tensors and exports in a SavedModel."""
        return self._requests.layer(features)

    @cached_property
    def _requests(self) -> "Requests":
        from tfr_ops.loaders.requests import Requests, served_version

        return Requests(served_version(self._catalog, self._contract, self._spec, self._entries))

    def _batches(self, split: str, batch_size: int, arguments: dict[str, Any]) -> Batches:
        options = LoaderOptions.of_call(batch_size=batch_size, **arguments)
        decoder = BatchDecoder(self._sized_features(options), options, self.uri)
        selection = self._selection(split, options.where)
        return Batches(split, [selection], [selection.records], decoder)

    def _selection(self, split: str, where: str | None) -> RecordSelection:
        if (split, where) not in self._selections:
            condition = None if where is None else RecordFilter(where, self.features)
            shards = self.shards(split)
            self._selections[split, where] = RecordSelection(
                self._catalog.store, self._cache, self.version, shards, condition, self._latest_since
            )
        return self._selections[split, where]

    @cached_property
    def _has_object_class_0(self) -> bool:
        """As in YOLO. Padding with 0 would then add objects of that class."""
        label = self.features[COCO_LABEL]
        entry = next(iter(self._entries.values()), None)
        if entry is None or label.type != "int64" or not label.variable or label.default is not None:
            return False
        return 0 in (self._catalog.manifest(entry.build, entry.manifest_sha256).classes or {}).get(COCO_LABEL, ())

    def _sized_features(self, options: LoaderOptions) -> Features:
        """The features, with `pixels` set where the images to be decoded all have one size, and with their padding."""
        features = self.features
        if COCO_LABEL in options.select(features, self.uri) and self._has_object_class_0:
            features[COCO_LABEL] = features[COCO_LABEL].model_copy(update={"default": -1})
        for name, feature in options.select(features, self.uri).items():
            if (
                feature.type in ("image", "mask")
                and options.decode_images
                and not (feature.pixels or options.image_size)
            ):
                features[name] = feature.changed(
                    pixels=common_size(self._catalog, self._entries.values(), feature.of or name)
                )
        return features

    def shards(self, split: str = "train") -> list[Shard]:
        """Each with its `path` and `index` below `uri`, its `records`, `size`, `sha256` and `compression`."""
        if split not in self._shards:
            if not self.num_records(str(split)) and self._left_out:  # It also checks the name.
                raise UsageError(
                    f'All records of the split "{split}" in version {self.version} of {self.uri} still wait for the '
                    "window of a join to close. To load them without all their labels, pass open_windows=True."
                )
            entries = [entry for _, entry in sorted(self._entries.items()) if entry.splits.get(split)]
            manifests = fetch_ahead(lambda entry: self._catalog.manifest(entry.build, entry.manifest_sha256), entries)
            shards = (shard for manifest in manifests for shard in manifest.shards)
            self._shards[split] = [shard for shard in shards if shard.split == split and shard.records]
        return list(self._shards[split])
