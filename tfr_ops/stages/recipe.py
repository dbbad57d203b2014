"""How a spec turns converted records into shards: its transforms, the contract that they give, and a build's key."""

from functools import lru_cache

from tfr_ops.catalog import Catalog, Contract
from tfr_ops.spec import Features, Spec, digest
from tfr_ops.transforms.identity import identity_for, needs_identity
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.plan import plan_of


class Recipe:
    """Constants are named by their path in the dataset, or by None before any are fitted."""

    def __init__(self, spec: Spec, declared: Features, dataset: Catalog) -> None:
        self.spec = spec
        self.declared = declared
        identity = None
        if needs_identity(spec):
            latest = dataset.latest()
            identity = identity_for(spec, declared, latest.contract if latest else None)
        self.pipeline = Pipeline(spec, declared, identity=identity)
        self._fitted = lru_cache(maxsize=1)(lambda path: Pipeline(spec, declared, dataset.constants(path), identity))

    def fitted(self, constants: str | None) -> Pipeline:
        return self.pipeline if constants is None else self._fitted(constants)

    def contract(self, constants: str | None = None) -> Contract:
        written = self.spec.provenance()
        return Contract(
            declared=self.declared,
            features=self.fitted(constants).features,
            transforms=written.get("transforms") or [],
            splits=written.get("splits"),
            recipe=self.pipeline.recipe,
            constants=constants,
            same_as=list(dict.fromkeys(self.pipeline.recipes_without_growth)) or None,
            plan=plan_of(self.spec, self.pipeline),
            identity=self.pipeline.identity,
        )

    def build_key(self, conversion: str, constants: str | None, recipe: str | None = None) -> str:
        return digest(conversion, recipe or self.pipeline.recipe, constants, self.spec.shards)
