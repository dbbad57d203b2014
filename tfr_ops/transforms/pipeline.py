"""A spec's transforms and splits as one checked sequence of steps."""

from collections.abc import Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.catalog.contract import Identity
from tfr_ops.errors import DataError, suggest
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import to_numpy
from tfr_ops.spec import Features, Spec, digest
from tfr_ops.spec.growth import spellings_without_growth, with_growth_off, without_changes
from tfr_ops.spec.splits import Splits
from tfr_ops.transforms import TRANSFORMS
from tfr_ops.transforms.base import ORDER, SPLIT, BadRecord, Fitted, Grouped, Transform, TransformContext, label_of
from tfr_ops.transforms.number_labels import NumberLabels
from tfr_ops.transforms.privacy import hide_in_findings, hide_in_records, mark_hidden
from tfr_ops.transforms.sample import Sample
from tfr_ops.transforms.split import Split, splitter
from tfr_ops.transforms.split_place import mixes_values, place_split

_MAX_SPELLINGS = 81


class Pipeline:
    """`constants` holds what has been fitted so far, by each step's `label`."""

    def __init__(
        self, spec: Spec, declared: Features, constants: dict[str, Any] | None = None, identity: Identity | None = None
    ) -> None:
        self.declared = declared
        self.constants = constants or {}
        self.identity = identity
        self.steps: list[Transform] = []
        for number, entry in enumerate(spec.transforms):
            if len(entry) != 1:
                raise spec.origin.error(("transforms", number), "give one operation to each item, as `- filter: ...`")
            [(name, options)] = entry.items()
            if name not in TRANSFORMS:
                raise spec.origin.error(
                    ("transforms", number), f'unknown operation "{name}". {suggest(name, TRANSFORMS.names())}'
                )
            kind, keys = TRANSFORMS.load(name), ("transforms", number, name)
            if name not in TRANSFORMS.built_in:  # Its constructor may not check them.
                spec.origin.parse(kind.Options, {} if options is None else options, keys)
            self._append(kind, options, spec, keys)
        if identity:
            for number, sample in enumerate(step for step in self.steps if isinstance(step, Sample)):
                sample.set_apart(identity.salt, number)
        if spec.splits is not None:
            self._insert_splitter(spec, spec.splits)
        unnumbered = [
            name for name, feature in self.features.items() if feature.type == "class_label" and not feature.is_numbered
        ]
        if unnumbered:
            self._append(NumberLabels, unnumbered, spec, ("class_names",))
        self.hidden = mark_hidden(self.steps, declared)
        """The declared features whose values are not published as they are."""
        releases = [release for entry in spec.transforms for name in entry if (release := TRANSFORMS.version(name))]
        rules = [*releases, self.identity] if self.identity else releases
        code = [code for step in self.steps if (code := step.code())]
        transforms = [without_changes(entry) for entry in spec.transforms]
        self.recipe = digest(transforms, spec.splits, code + rules)
        fixed_code = [code for step in self.steps if not isinstance(step, NumberLabels) and (code := step.code())]
        spellings = [*islice(product(*map(spellings_without_growth, transforms)), _MAX_SPELLINGS)]
        spellings.append(tuple(map(with_growth_off, transforms)))
        self.recipes_without_growth = [digest(own, spec.splits, fixed_code + rules) for own in spellings] * self.grows
        """What `recipe` may have been before `grow` was turned on, which changes no number."""

    def _append(self, kind: type[Transform], options: Any, spec: Spec, keys: tuple[str | int, ...]) -> None:
        self.steps.append(
            kind(TransformContext(options, self.features, spec.origin, keys, self.constants.get(label_of(keys))))
        )

    def _insert_splitter(self, spec: Spec, splits: Splits) -> None:
        content = self.identity and self.identity.content

        def split_at(at: int) -> Split:
            return splitter(TransformContext(splits, self.features_at(at), spec.origin, ("splits",), content))

        at, split = place_split(self.steps, split_at, splits.has_train)
        self.steps.insert(at, split)
        if self.identity and not content:
            self.identity = self.identity.model_copy(update={"content": split.content})

    def features_at(self, step: int) -> Features:
        """What that step is given."""
        return self.steps[step - 1].features if step else self.declared

    @property
    def features(self) -> Features:
        return self.features_at(len(self.steps))

    def label(self, step: int) -> str:
        return self.steps[step].context.label

    def unfitted(self, step: int) -> bool:
        return isinstance(fitted := self.steps[step], Fitted) and not fitted.has_constants

    def growing(self, step: int) -> bool:
        return isinstance(own := self.steps[step], Fitted) and own.grows

    def is_frozen_on_train(self, at: int) -> bool:
        """Whether the step is fitted on the train split, once and for all."""
        step = self.steps[at]
        return isinstance(step, Fitted) and step.train_only and not step.grows

    @property
    def has_unfitted_steps(self) -> bool:
        return any(map(self.unfitted, range(len(self.steps))))

    @property
    def has_frozen_constants(self) -> bool:
        """Whether a step that is still to be fitted gets constants that later partitions cannot add to."""
        return any(self.unfitted(at) and _freezes(step) for at, step in enumerate(self.steps))

    @property
    def grows(self) -> bool:
        return any(map(self.growing, range(len(self.steps))))

    @property
    def has_fitted_steps(self) -> bool:
        return any(isinstance(step, Fitted) for step in self.steps)

    def derived_from(self, step: int) -> set[str]:
        """The stored features whose values depend on those that this step sets."""
        names = set(self.steps[step].changes or ())
        for later in self.steps[step + 1 :]:
            if later.reads is None or later.reads & names:
                names |= later.changes or later.features.keys() - later.context.features.keys()
        return names & self.features.keys()

    def next_exchange(self, start: int) -> int:
        """The first step from `start` on that needs its records grouped, or the end."""
        grouped = (
            at
            for at in range(start, len(self.steps))
            if isinstance(own := self.steps[at], Grouped) and own.needs_exchange
        )
        return next(grouped, len(self.steps))

    def needed_for(self, step: int, start: int) -> list[int]:
        """Those steps from `start` on that bear on what `step` is fitted on. It must see none of their bad records."""
        return self._feeding(step, start, with_quarantining=True)

    def feeding(self, step: int) -> list[int]:
        """The earlier steps that bear on the values that `step` reads."""
        return self._feeding(step, 0, with_quarantining=False)

    def _feeding(self, step: int, start: int, *, with_quarantining: bool) -> list[int]:
        needed, kept = self.steps[step].reads, []
        for at in range(step - 1, start - 1, -1):
            earlier = self.steps[at]
            sets_needed = needed is None or earlier.changes is None or bool(earlier.changes & needed)
            if sets_needed or (with_quarantining and earlier.quarantines):
                kept.append(at)
                needed = None if needed is None or earlier.reads is None else needed | earlier.reads
        return kept[::-1]

    def apply(
        self,
        steps: Sequence[int],
        table: pa.Table,
        bad: list[BadRecord],
        findings: list[Finding] | None = None,
        added: list[int] | None = None,
    ) -> tuple[pa.Table, int]:
        """Returns the records and the number that were filtered out. `added` gets the number that each step adds."""
        filtered = 0
        for at in steps:
            known_bad = len(bad)
            given, table = table, _applied(self.steps[at], table, bad)
            bad[known_bad:] = hide_in_records(self.steps[at], bad[known_bad:])
            if findings is not None:
                findings += hide_in_findings(self.steps[at], self.steps[at].review(given, table))
            gained, copies = len(table) + len(bad) - known_bad - len(given), 0
            if self.steps[at].expands:
                orders = np.append(to_numpy(table[ORDER]), np.array([own.order for own in bad[known_bad:]], np.uint64))
                copies = max(_repeats(orders) - _repeats(to_numpy(given[ORDER])), gained, 0)
            elif gained > 0:
                raise DataError(f"{self.label(at)} added records, which only a transform that `expands` may.")
            filtered += copies - gained
            if added is not None:
                added.append(copies)
        return table, filtered


def _freezes(step: Transform) -> bool:
    if isinstance(step, NumberLabels):
        return step.growing != step.labels
    return isinstance(step, Fitted) and not step.grows


def _applied(step: Transform, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
    """No group spans splits, or a record in train would learn from those that are held out."""
    if not (mixes_values(step) and len(table)):
        return step.apply(table, bad)
    splits = sorted(pc.unique(table[SPLIT]).to_pylist())
    return pa.concat_tables(step.apply(table.filter(pc.equal(table[SPLIT], split)), bad) for split in splits)


def _repeats(orders: np.ndarray) -> int:
    return len(orders) - len(np.unique(orders))
