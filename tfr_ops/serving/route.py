"""Which inputs and which steps the features of a request need."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tfr_ops.errors import UsageError, require_known
from tfr_ops.spec import Features
from tfr_ops.transforms.base import Grouped, Transform
from tfr_ops.transforms.cross import Cross
from tfr_ops.transforms.derive import Derive
from tfr_ops.transforms.drop import Drop
from tfr_ops.transforms.hash import Hash
from tfr_ops.transforms.join import Join
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.plan import notation_options
from tfr_ops.transforms.rename import Rename
from tfr_ops.transforms.resize import Resize
from tfr_ops.transforms.vocabulary import Vocabulary

MASK = "_mask"
_JSON_SYNTAX = re.compile(r"json|->", re.IGNORECASE)


class Stop(NamedTuple):
    """A step of the pipeline that a request has to go through."""

    label: str
    step: Transform
    outputs: frozenset[str]
    """The features that are still needed after it."""
    passing: frozenset[str] = frozenset()
    """The inputs that a later join adds. They pass by this step, which may know other features by their names."""


@dataclass(frozen=True)
class Route:
    """The part of a pipeline that makes the wanted features."""

    inputs: Features
    """Those that a request must give, unless they are optional."""
    extra_inputs: Features
    """Those that a function which is given all features may read. It gets them if the request has them."""
    stops: list[Stop]
    outputs: Features
    declared: Features
    """All that a record may have, needed or not."""
    sides: dict[str, dict[str, Any]]
    """For each joined feature, the options of its source that say how a value is written."""

    def keys_of(self, name: str) -> list[str]:
        """Where a request may have an input: under its source's columns, or else its own name."""
        return list(dict.fromkeys([*self.declared[name].columns(name), name]))

    def mask_of(self, name: str) -> str | None:
        """The key by which a request may say that an optional input is missing."""
        return name + MASK if self.declared[name].optional and not self.is_taken(name + MASK) else None

    def is_taken(self, key: str) -> bool:
        """Whether a feature or a column has this name, which then cannot stand for a mask or for lengths."""
        return key in self._keys

    def step_that_reads_as_text(self, name: str) -> str | None:
        """The label of the first step for which the spacing of this JSON input matters."""
        copies = {name}
        for stop in self.stops:
            step = stop.step
            if isinstance(step, Rename):
                copies = {step.names.get(copy, copy) for copy in copies}
            elif isinstance(step, Derive):
                for output in needed_formulas(step, stop.outputs):
                    formula = step.formulas[output]
                    reads_it = not copies.isdisjoint(formula.expression.reads)
                    if reads_it and formula.copies_a_feature:
                        copies.add(output)
                    elif reads_it and not _JSON_SYNTAX.search(formula.expression.text):
                        return stop.label
                    else:
                        copies.discard(output)
            elif isinstance(step, Hash | Vocabulary | Cross):
                needed_changes = stop.outputs & (step.changes or set())
                if copies & inputs_of(step, needed_changes):
                    return stop.label
        return None

    @cached_property
    def _keys(self) -> set[str]:
        return {key for name in self.declared for key in self.keys_of(name)}


def find_route(pipeline: Pipeline, stored: Features, wanted: Iterable[str] | str | None, uri: str) -> Route:
    """Steps that only drop records or assign splits are skipped. Joined features are inputs."""
    names = list(stored) if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        require_known(uri, "feature", name, stored)
    if not names:
        raise UsageError("`features` is empty. Name some, or leave it out for all.")
    needed, extra, joined, stops = set(names), set[str](), dict(pipeline.declared), []
    sides: dict[str, dict[str, Any]] = {}
    from_joins, extra_from_joins = set[str](), set[str]()
    for at in reversed(range(len(pipeline.steps))):
        step, label = pipeline.steps[at], pipeline.label(at)
        if isinstance(step, Join):
            added = step.options.features.keys()
            _require_one_meaning(needed & added, from_joins, uri)
            # Where a name is used twice, it stands for the feature that is needed.
            new = {
                name: feature
                for name, feature in step.options.features.items()
                if name not in joined or (name in needed | extra and name not in from_joins)
            }
            joined |= new
            sides |= dict.fromkeys(new, notation_options(step.options.source))
            from_joins |= needed & added
            extra_from_joins |= extra & added
            needed, extra = needed - added, extra - added
        elif step.rewrites and not isinstance(step, Drop) and (step.changes is None or step.changes & (needed | extra)):
            if step.expands or (isinstance(step, Grouped) and step.needs_exchange):
                raise UsageError(
                    f"{label} of {uri} works on groups of records or adds some, so it cannot be applied to a request. "
                    "Compute its features upstream, where the server can look them up too, and `join` them."
                )
            stops.append(Stop(label, step, frozenset(needed), frozenset(from_joins | extra_from_joins)))
            if step.reads is None:
                extra = set(step.context.features)
            needed, extra = inputs_of(step, needed), inputs_of(step, extra) if step.reads is not None else extra
    _require_one_meaning(needed, from_joins | extra_from_joins, uri)
    needed, extra = needed | from_joins, extra | extra_from_joins
    needed |= {own.of for name, own in joined.items() if name in needed and own.of}  # Its EXIF may turn the mask.
    inputs = {name: feature for name, feature in joined.items() if name in needed}
    extra_inputs = {name: feature for name, feature in joined.items() if name in extra - needed}
    return Route(inputs, extra_inputs, stops[::-1], {name: stored[name] for name in names}, joined, sides)


def _require_one_meaning(needed: set[str], joined_later: set[str], uri: str) -> None:
    if both := sorted(needed & joined_later):
        raise UsageError(
            f'A request for these features of {uri} would need two inputs named "{both[0]}", since a join adds that '
            "name again. Give the joined feature another, with `column`."
        )


def inputs_of(step: Transform, outputs: Iterable[str]) -> set[str]:
    """The features that the step must be given for these to come out."""
    needed = set(outputs)
    if isinstance(step, Rename):
        old = {new: name for name, new in step.names.items()}
        return {old.get(name, name) for name in needed}
    if isinstance(step, Derive):
        for name in reversed(needed_formulas(step, needed)):
            needed = needed - {name} | step.formulas[name].expression.reads
        return needed
    if isinstance(step, Resize) and (own := needed & (step.changes or needed)) and own <= {step.name, *step.masks}:
        return needed | {step.name}  # A request for an image has none of its labels.
    if step.reads is not None and not step.is_by_feature and needed & (step.changes or needed):
        needed |= step.reads
    return needed & step.context.features.keys()


def needed_formulas(step: Derive, outputs: Iterable[str]) -> list[str]:
    """The names of the formulas that these features depend on, in the order in which they are evaluated."""
    needed, names = set(outputs), []
    for name, formula in reversed(step.formulas.items()):
        if name in needed:
            needed = needed - {name} | formula.expression.reads
            names.append(name)
    return names[::-1]
