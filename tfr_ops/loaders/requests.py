"""Raw requests as batches, for one version of a dataset."""

from collections.abc import Iterable
from typing import Any

from tfr_ops.errors import DataError
from tfr_ops.loaders.batches import batch_column
from tfr_ops.loaders.columns import Batch, BatchColumn, with_ragged_rows
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.padding import follow_padding
from tfr_ops.plan.restoring import Code
from tfr_ops.plan.route import Route
from tfr_ops.serving.preprocess import Preprocessor
from tfr_ops.serving.version import ServedVersion


class Requests:
    """What it works out for a choice of features is kept for the next request."""

    def __init__(self, version: ServedVersion) -> None:
        self.version = version
        self._prepared: dict[str, tuple[Preprocessor, list[BatchColumn]]] = {}

    def __reduce__(self) -> Any:
        return Requests, (self.version,)

    def preprocess(self, rows: Any, features: Iterable[str] | None, code: Code, options: dict[str, Any]) -> Batch:
        features = features if features is None or isinstance(features, str) else list(features)
        if (key := repr((features, code, options))) not in self._prepared:
            self._prepared[key] = self._prepare(self.version.route(features, code), options)
        preprocessor, columns = self._prepared[key]
        arrays = preprocessor(rows)
        batch = Batch()
        if not len(arrays[columns[0].name]):
            raise DataError("There are no records to preprocess.")
        for column in columns:
            column.add_to([batch], [0, len(arrays[column.name])], arrays[column.name], "Record {}".format)
        follow_padding([batch], [0, len(arrays[columns[0].name])], arrays, columns)
        return with_ragged_rows(batch)

    def _prepare(self, route: Route, arguments: dict[str, Any]) -> tuple[Preprocessor, list[BatchColumn]]:
        options = LoaderOptions.of_call(batch_size=1, **arguments)
        options.select(route.outputs, self.version.uri)
        columns = [batch_column(name, feature, options) for name, feature in route.outputs.items()]
        return Preprocessor(route, self.version.spellings(route)), columns

    def layer(self, features: Iterable[str] | None) -> Any:
        from tfr_ops.serving.graph.layer import PreprocessingLayer

        return PreprocessingLayer(self.version, features)
