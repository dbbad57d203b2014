"""What serving needs of a version. A saved Keras model holds a copy, and so loads without the dataset."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tfr_ops.catalog import Contract
from tfr_ops.document import Document
from tfr_ops.serving.route import Route, find_route
from tfr_ops.serving.spelling import Spelling
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.plan import pipeline_of

Code = str | os.PathLike[str] | None
"""The folder of a spec's Python modules, if they are not on Python's path."""

_DIALECT_OPTIONS = ("delimiter", "trim")


def dialect_of(source: Any) -> dict[str, Any]:
    """The options of a source, as the spec has it, that bear on its values and that the contract's plan lacks."""
    if not isinstance(source, Mapping):
        return {}
    return {option: source[option] for option in _DIALECT_OPTIONS if option in source}


class ServedVersion(Document):
    uri: str
    """The dataset's, for messages."""
    contract: Contract
    constants: dict[str, Any]
    dialect: dict[str, Any]
    """That of the main source."""

    def pipeline(self, code: Code = None) -> Pipeline:
        return pipeline_of(self.contract, self.constants, self.uri, code)

    def route(self, pipeline: Pipeline, features: Iterable[str] | None) -> Route:
        return find_route(pipeline, self.contract.features, features, self.uri)

    def spellings(self, route: Route) -> dict[str, Spelling]:
        """For each input, that of the source or the side that it comes from."""
        options = self.contract.plan.source if self.contract.plan else {}
        spellings = dict.fromkeys(route.declared, Spelling.of_source(self.dialect | options))
        joins = [entry["join"] for entry in self.contract.transforms if "join" in entry]
        dialects = {name: dialect_of(join["source"]) for join in joins for name in join["features"]}
        for name, side_options in route.sides.items():
            spellings[name] = Spelling.of_source(dialects.get(name, {}) | side_options)
        return spellings
