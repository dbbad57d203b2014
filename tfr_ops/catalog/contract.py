"""What all partitions of a version have in common."""

import json
from typing import Annotated, Any

from pydantic import PlainSerializer

from tfr_ops.document import Document
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.growth import without_changes, without_growth

StoredFeatures = Annotated[
    Features, PlainSerializer(lambda features: {name: feature.settings() for name, feature in features.items()})
]
"""Without the settings that have their defaults."""


class TransformPlan(Document):
    """What it takes, besides the contract's features and constants, to apply the transforms with no spec."""

    transforms: list[Any] | None = None
    """With their variables filled in, except those that may be secret. None if they are just as written."""
    digests: dict[str, str] = {}
    """Of the code and the secret variables of the steps that have any, by their labels."""
    source: dict[str, Any] = {}
    """The source's options that say how a value is written."""


class Identity(Document):
    """What `splits` and `sample` know a record by. A dataset keeps the one that it began with."""

    features: StoredFeatures
    """The declared ones at that time."""
    content: list[str] | None = None
    """The features that `by_content` compares: those that the records had where they were first split."""
    salt: str = ""
    """Sets its samples apart from those of the dataset that it is made from, which knows records the same way."""


class FittedOn(Document):
    """What frozen constants came from."""

    partition: str | None = None
    """The one that had to serve alone, or the newest if they all had open windows. None where there were enough."""
    records: int = 0


class Contract(Document):
    declared: StoredFeatures
    """The features before the transforms."""
    features: StoredFeatures
    """The features of the shards."""
    transforms: list[Any]
    """As written in the spec."""
    splits: Any = None
    recipe: str
    """A digest of the transforms, their code and the splits."""
    constants: str | None = None
    """The path of the fitted constants, if any transform has some."""
    fitted_on: FittedOn | None = None
    """None if there are no frozen ones, or if the release that fitted them did not record it."""
    same_as: list[str] | None = None
    """Other recipes that give the same numbers: this one without `grow`."""
    plan: TransformPlan | None = None
    """None in versions that were made before there was one."""
    identity: Identity | None = None
    """None if nothing needs one, or if the dataset began to divide its records by their files and positions."""

    @property
    def grows(self) -> bool:
        """Whether any of its ids do."""
        return bool(self.same_as)

    @property
    def has_joins(self) -> bool:
        return any("join" in step for step in self.transforms)

    def name_before(self, feature: str, steps: int | None = None) -> str:
        """What the feature was called before any `rename` among that many transforms, or among all."""
        for step in reversed(self.transforms[:steps]):
            feature = {new: old for old, new in step.get("rename", {}).items()}.get(feature, feature)
        return feature

    def differences(self, new: "Contract") -> list[str]:
        """Why partitions made under `new` cannot stand beside these. Constants are not compared."""
        found = _feature_differences(self.declared, new.declared) or _class_differences(self.features, new.features)
        if _comparable(self.transforms) != _comparable(new.transforms):
            found.append(f"the transforms were {json.dumps(self.transforms)} and are now {json.dumps(new.transforms)}")
        if self.splits != new.splits:
            found.append(f"the splits were {json.dumps(self.splits)} and are now {json.dumps(new.splits)}")
        if not found and {self.recipe, *(self.same_as or ())}.isdisjoint([new.recipe, *(new.same_as or ())]):
            found.append(
                "the code or the release of a transform, or a variable that the transforms or splits use, has changed"
            )
        return found

    def reads_like(self, other: "Contract") -> bool:
        """Whether the loaders give the same values under both, from the same shards."""
        ours, theirs = (
            {name: (_meaning(own), own.names) for name, own in side.features.items()} for side in (self, other)
        )
        return (ours, self.constants) == (theirs, other.constants) and not self.differences(other)

    def with_ids_of(self, other: "Contract") -> "Contract":
        """With the other's constants, which have grown from these, and with the classes that either has."""
        longer = {
            name: own.changed(names=other.features[name].names)
            for name, own in self.features.items()
            if name in other.features and len(other.features[name].names or ()) > len(own.names or ())
        }
        fitted_on = self.fitted_on or other.fitted_on
        return self.model_copy(
            update={"constants": other.constants, "fitted_on": fitted_on, "features": self.features | longer}
        )


def _comparable(transforms: list[Any]) -> list[Any]:
    return [without_changes(without_growth(entry)) for entry in transforms]


def _feature_differences(old: Features, new: Features) -> list[str]:
    found = [f'the feature "{name}" was removed' for name in old if name not in new]
    for name, feature in new.items():
        if name not in old:
            found += [] if feature.optional else [f'the required feature "{name}" was added']
            if feature.optional and feature.type == "class_label" and feature.names is None and not feature.grow:
                found.append(
                    f'the class_label "{name}" was added without `names` or `grow`, and the constants are frozen'
                )
        elif _meaning(feature) != _meaning(old[name]) or not _starts_with(feature.names or (), old[name].names or ()):
            before, after = (json.dumps(_settings(own)) for own in (old[name], feature))
            found.append(f'the feature "{name}" was {before} and is now {after}')
    return found


def _class_differences(old: Features, new: Features) -> list[str]:
    """A number, once given, keeps its meaning."""
    pairs = {name: (old[name].names or (), own.names or ()) for name, own in new.items() if name in old}
    return [
        f'the classes of "{name}" are numbered as {json.dumps(before)}, so `names` has to begin with those'
        for name, (before, after) in pairs.items()
        if not (_starts_with(after, before) or _starts_with(before, after))
    ]


def _starts_with(names: tuple[str, ...], first: tuple[str, ...]) -> bool:
    return names[: len(first)] == first


def _settings(feature: Feature) -> dict[str, Any]:
    """How the source spells a value does not change what the value is."""
    return {key: value for key, value in feature.settings().items() if key not in ("column", "format", "grow")}


def _meaning(feature: Feature) -> str:
    return json.dumps({key: value for key, value in _settings(feature).items() if key != "names"})
