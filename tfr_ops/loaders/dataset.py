"""One version of a dataset, opened for training."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Catalog, Shard, Version
from tfr_ops.catalog.classes import merge_classes, source_class_names
from tfr_ops.errors import UsageError, require_known
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.cache import Cache
from tfr_ops.loaders.constants import by_feature
from tfr_ops.loaders.for_arrow import arrow_reader
from tfr_ops.loaders.loadable import Loadable
from tfr_ops.loaders.options import LoaderOptions, explains_unknown_keywords
from tfr_ops.loaders.partitions import ChosenPartitions
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.record_numbers import RecordNumbers, origin_table
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.sized_features import SizedFeatures
from tfr_ops.loaders.source import RecordSource
from tfr_ops.loaders.where import RecordFilter
from tfr_ops.records.tf_spec import feature_spec, sequence_feature_spec
from tfr_ops.spec import Features
from tfr_ops.storage import fetch_ahead
from tfr_ops.timeline import natural_key

if TYPE_CHECKING:
    from tfr_ops.loaders.requests import Requests


@explains_unknown_keywords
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

    Args:
        uri: The dataset's path, or its URI in a bucket.
        version: A version's number, or a tag. By default the latest at this moment.
        partitions: The names of the partitions to read. By default all.
        last: Read only this many partitions: the last in the order of their names, with day-9 before day-10.
        open_windows: Whether to include partitions whose labels are still due, since the window of a join is open.
            One that `partitions` names is always included.
        cache_dir: The folder that shards are fetched into. By default `TFR_OPS_CACHE_DIR`, or ~/.cache/tfr-ops.
        cache_size: That folder's limit, in bytes or as text. By default `TFR_OPS_CACHE_SIZE`, or "20GiB".
        storage_options: The store's settings, as in a spec.
    """
    cache = Cache(cache_dir, cache_size)
    catalog = Catalog.open(os.fspath(uri), options=storage_options)
    opened = catalog.version(version)
    if last is not None:
        if partitions is not None:
            raise UsageError("`last` and `partitions` both choose partitions. Give only one.")
        if isinstance(last, bool) or not isinstance(last, Integral) or last < 1:
            raise UsageError(f"last={last!r} is invalid. Give a number of partitions, at least 1.")
        names = opened.partitions if open_windows else opened.closed_partitions
        partitions = sorted(names, key=natural_key)[-last:] or None
    return Dataset(catalog, opened, partitions, cache, open_windows=open_windows, is_latest=version is None)


class Dataset(Loadable):
    """One version of a dataset, as `open_dataset` returns it. It stays at that version, whatever is published later."""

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
        """Programs call `open_dataset` instead.

        Args:
            catalog: The dataset's catalog.
            version: The version to read.
            partitions: The names of the partitions to read, or None for all.
            cache: The cache that shards are fetched into. By default the user's.
            open_windows: Whether to include the partitions whose join window is still open.
            is_latest: Whether the version was chosen as the latest, so that another rank may have a different one.
        """
        self._catalog = catalog
        self._cache = cache or Cache()
        self._latest_since = version.created if is_latest else None
        self._spec = version.made_by.get("spec")
        self._selections: dict[tuple[str, str | None], RecordSelection] = {}
        self._chosen = ChosenPartitions(catalog, version, partitions, open_windows=open_windows)
        self._version = version.version
        self._contract = version.contract
        self._sized_features = SizedFeatures(version.contract.features, self._chosen)
        self._numbers = RecordNumbers(catalog, version)

    def __repr__(self) -> str:
        counts = ", ".join(f"{records:,} in {split}" for split, records in self.splits.items())
        return f"<Dataset {self.uri}, version {self.version}: {counts or 'no records'}>"

    @property
    def uri(self) -> str:
        """The dataset's folder or its place in a bucket."""
        return self._catalog.uri

    @property
    def version(self) -> int:
        """The number of the version."""
        return self._version

    @property
    def partitions(self) -> list[str]:
        """The names of the partitions that are read."""
        return sorted(self._chosen.entries)

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each split."""
        return dict(self._chosen.splits)

    @property
    def features(self) -> Features:
        """The stored features by name, each with its type, shape and default."""
        return dict(self._contract.features)

    @cached_property
    def constants(self) -> dict[str, dict[str, Any]]:
        """What the transforms fitted, as `constants[feature][operation]`, to do the same at serving time.

        Where an operation is applied to a feature again, the later ones are named `standardize_2` and so on.
        """
        return by_feature(self._stored_constants)

    @cached_property
    def _stored_constants(self) -> dict[str, Any]:
        return self._catalog.constants(self._contract.constants)

    def class_names(self, feature: str) -> list[str]:
        """Return the names of a label's classes, in the order of their numbers.

        Args:
            feature: A class_label, or the numbered label of a COCO, VOC or YOLO source.
        """
        labels = {name: label.names for name, label in self.features.items() if label.names is not None}
        if feature not in labels and feature in self.features:  # COCO, VOC and YOLO number their classes themselves.
            manifests = fetch_ahead(self._chosen.manifest, self._chosen.entries.values())
            classes = merge_classes(manifest.classes or {} for manifest in manifests)
            if names := source_class_names(self._contract, feature, classes):
                return names
        require_known(self.uri, "class_label", feature, labels)
        return list(labels[feature])

    def num_records(self, split: str | None = None) -> int:
        """Return the number of records.

        Args:
            split: The split to count. By default all.
        """
        if split is None:
            return sum(self.splits.values())
        return self._chosen.num_records(split)

    def feature_spec(self) -> dict[str, Any]:
        """Return the description for `tf.io.parse_example` that the gate parsed every record with.

        Of SequenceExamples it describes the context.
        """
        return feature_spec(self.features)

    def sequence_feature_spec(self) -> dict[str, Any]:
        """Return the `sequence_features` for `tf.io.parse_sequence_example`. It is empty for Examples."""
        return sequence_feature_spec(self.features)

    def files(self, split: str = "train") -> list[str]:
        """Return the paths or URIs of a split's shards, for other readers.

        Args:
            split: The split whose shards are listed.
        """
        return [self._catalog.store.uri(shard.path) for shard in self.shards(split)]

    def shards(self, split: str = "train") -> list[Shard]:
        """Return a split's shards. Each has `path` and `index` below `uri`, `records`, `size`, `sha256`, `compression`.

        Args:
            split: The split whose shards are listed.
        """
        return list(self._chosen.shards(split))

    def log_to_mlflow(self, context: str = "training", *, run_id: str | None = None) -> Any:
        """Record this version as a dataset input of an MLflow run, and return MLflow's entity for it.

        Args:
            context: What the run uses the data for, such as "training" or "evaluation".
            run_id: The id of the run. By default MLflow's active run.
        """
        from tfr_ops.loaders.for_mlflow import log_input

        contents = [self._chosen.entries[name].content for name in self.partitions]
        return log_input(self, self._catalog.version(self.version), contents, context, run_id)

    @explains_unknown_keywords
    def source(
        self,
        split: str = "train",
        *,
        features: Sequence[str] | str | None = None,
        label: Sequence[str] | str | None = None,
        one_hot: bool = False,
        masks: bool = False,
        pad_to: int | Mapping[str, int] | None = None,
        decode_images: bool = True,
        image_size: tuple[int, int] | int | None = None,
        where: str | None = None,
        origin: bool = False,
        cache: bool = False,
    ) -> RecordSource:
        """Return a sequence of single records, which is a Grain data source and a map-style PyTorch dataset.

        Shuffling and batching are left to the sampler or the pipeline that reads it.

        Args:
            split: The split to read.
            features: The features to decode. By default all.
            label: A feature to return separately, so that a record is `(features, label)`. A list gives a dict.
            one_hot: Whether a class_label label becomes float32 vectors.
            masks: Whether to add a boolean `<name>_mask` for each optional or padded feature, true for real values.
            pad_to: A static length for all features of variable length, or one for each name. By default no padding.
            decode_images: Whether images become pixels. If false, they are the stored JPEG or PNG bytes.
            image_size: The `(height, width)` that images are stretched to, or the side of a square.
            where: A SQL condition on the stored values, which a record must meet.
            origin: Whether to add "__origin" to the features: an int64 for each record, for the method `origin`.
            cache: Whether to fetch whole shards from a bucket into the cache. Otherwise only the records are fetched.
        """
        options = LoaderOptions.of_locals(locals())
        decoder = self._decoder(options)
        return RecordSource(split, self._selection(split, options), decoder, cache=cache)

    @explains_unknown_keywords
    def to_arrow(
        self,
        split: str = "train",
        *,
        features: Sequence[str] | str | None = None,
        where: str | None = None,
        origin: bool = False,
    ) -> pa.RecordBatchReader:
        """Return a stream of the stored values, in which nulls, text, timestamps and class names stay what they are.

        Args:
            split: The split to read.
            features: The features to decode. By default all.
            where: A SQL condition on the stored values, which a record must meet.
            origin: Whether to add "__origin" to the features: an int64 for each record, for the method `origin`.
        """
        options = LoaderOptions.of_locals(locals())
        first_numbers = self._first_numbers(split, options)
        return arrow_reader(self._catalog.store, self.shards(split), self.features, options, first_numbers)

    def origin(self, numbers: Any) -> pa.Table:
        """Return where records come from: the `partition`, the source's `file`, and the `line` or else the `index`.

        There is a row for each number, in their order, and several for a packed record. "__origin" has the number.

        Args:
            numbers: What a loader of this version gave as "__origin": an array, a tensor, a list or one number.
        """
        return origin_table([self._numbers], numbers)

    @explains_unknown_keywords
    def preprocess(
        self,
        rows: Any,
        features: Iterable[str] | None = None,
        *,
        code: str | os.PathLike[str] | None = None,
        masks: bool = False,
        pad_to: int | Mapping[str, int] | None = None,
        ragged: bool = False,
        decode_images: bool = True,
        image_size: tuple[int, int] | int | None = None,
    ) -> dict[str, Any]:
        """Transform raw records, and return the batch that `to_numpy` would give if they were stored.

        Args:
            rows: The raw records: a dict, a list of dicts, a DataFrame or an Arrow table.
            features: The features to compute, of which `rows` needs only the inputs. By default all.
            code: The folder of the spec's Python modules, if that is not on Python's path.
            masks: Whether to add a boolean `<name>_mask` for each optional or padded feature, true for real values.
            pad_to: A static length for all features of variable length, or one for each name. By default the longest.
            ragged: Whether variable lengths stay unpadded, as a list of arrays.
            decode_images: Whether images become pixels. If false, they are JPEG or PNG bytes, as a shard holds them.
            image_size: The `(height, width)` that images are stretched to, or the side of a square.
        """
        options = {
            "masks": masks,
            "pad_to": pad_to,
            "ragged": ragged,
            "decode_images": decode_images,
            "image_size": image_size,
        }
        return self._requests.preprocess(rows, features, code, options)

    def preprocessing_layer(self, features: Iterable[str] | None = None) -> Any:
        """Return `preprocess` as a Keras layer of TensorFlow ops, which takes a dict of tensors and can be exported.

        Args:
            features: The features to compute, of which the layer needs only the inputs. By default all.
        """
        return self._requests.layer(features)

    def history(self, at: datetime | date | str, by: Sequence[str] | str | None = None) -> pa.Table:
        """Return each key with the features of `history` that a record at this time would have, for serving.

        It goes by all partitions of the version. A key with no record within reach is left out.

        Args:
            at: The time. Without a zone it is in UTC.
            by: The key of the histories that are meant, if the transforms have several.
        """
        from tfr_ops.loaders.histories import history_at

        return history_at(self._catalog, self._catalog.version(self.version), at, [by] if isinstance(by, str) else by)

    @cached_property
    def _requests(self) -> "Requests":
        from tfr_ops.loaders.requests import Requests
        from tfr_ops.serving.version import ServedVersion

        return Requests(ServedVersion.of(self._catalog, self._contract, self._spec, self._chosen.entries))

    def _decoder(self, options: LoaderOptions) -> BatchDecoder:
        return BatchDecoder(self._sized_features.for_batches(options), options, self.uri)

    def _batches(self, split: str, options: LoaderOptions) -> Batches:
        decoder = self._decoder(options)
        selection = self._selection(split, options)
        return Batches(split, [selection], [selection.records], decoder)

    def _selection(self, split: str, options: LoaderOptions) -> RecordSelection:
        where = options.where
        if (split, where) not in self._selections:
            condition = None if where is None else RecordFilter(where, self.features)
            shards = self.shards(split)
            self._selections[split, where] = RecordSelection(
                self._catalog.store, self._cache, self.version, shards, condition, self._latest_since
            )
        return self._selections[split, where].numbered(self._first_numbers(split, options))

    def _first_numbers(self, split: str, options: LoaderOptions) -> np.ndarray | None:
        """Return the number of the first record in each of the split's shards, if `origin` asks for numbers."""
        return self._numbers.first_numbers(self._chosen.shards(split)) if options.origin else None
