"""What every stage is given. Each part has one job: the source, the recipe, the checks and the dataset."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tfr_ops.catalog import Catalog, Version
from tfr_ops.readers import declared_features
from tfr_ops.spec import Spec
from tfr_ops.stages.digest import Sender
from tfr_ops.stages.job import Job
from tfr_ops.stages.recipe import Recipe
from tfr_ops.stages.sides import sides_of
from tfr_ops.stages.source import SourceFiles
from tfr_ops.storage import Store, StoreAccess, open_store
from tfr_ops.validators.enabled import CheckSet

T = TypeVar("T")


class Context:
    """Making one checks the spec's features and transforms, and writes nothing."""

    def __init__(self, spec: Spec, store: Store | None = None) -> None:
        self.spec = spec
        self.store = store or open_store(
            spec.dataset, StoreAccess.from_environment("destination"), spec.storage_options
        )
        self.dataset = Catalog(self.store)
        declared = declared_features(spec)
        self.recipe = Recipe(spec, declared, self.dataset)
        self.source = SourceFiles(spec, declared, self.recipe.pipeline.hidden)
        self.sides = sides_of(spec, self.recipe.pipeline, self.source)
        self.checks = CheckSet(spec)
        self.digest_sender: Sender | None = None
        """Who will send this run's alerts, if they are held for a digest."""
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    def catalog(self, rebuild: str | None) -> Catalog:
        """The dataset, or the draft of this rebuild."""
        return self.cached("draft", rebuild, lambda: Catalog(self.store, rebuild)) if rebuild else self.dataset

    def base(self, job: Job) -> Version | None:
        """The version that the job's build would join."""
        return self.catalog(job.rebuild).version(job.base) if job.inherits else None

    def cached(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        """What all units of a pass need is made once in each process. Only the latest of each kind is kept."""
        entry = self._cache.get(kind)
        if entry is None or entry[0] != key:
            entry = self._cache[kind] = key, make()
        return entry[1]
