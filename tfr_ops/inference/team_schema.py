"""`init --schema`: the features take their types, shapes and presence from the team's TFDV schema.

The shards then hold each feature as the kind of list that the team's parser asks for.
"""

import math
from typing import Any

from tfr_ops.inference.records import BLANKS_LATER
from tfr_ops.readers.columns import folded
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.guess import Guess, Settings
from tfr_ops.spec import Feature, Spec
from tfr_ops.spec.features import INT_OR_FLOAT, LIST_PREFIX, STEP_LENGTHS
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.tfdv.protos import is_in_use, protos
from tfr_ops.validators.tfdv.schema import written_schema
from tfr_ops.validators.tfdv.stored_form import feature_lists_of, flat_schema
from tfr_ops.wording import listed

_KINDS = {"INT": "int64", "FLOAT": "float", "BYTES": "bytes"}
_PLAIN_TYPES = {"int64": "int64", "float": "float32", "bytes": "string"}


def follow_schema(draft: Draft, spec: Spec) -> None:
    """`spec` names the schema."""
    written = written_schema(spec, RulesFor.SOURCE)
    entries = [entry for entry in flat_schema(written).feature if is_in_use(entry) and _kind_of(entry)]
    in_lists = {name for entry in feature_lists_of(written) for name in (entry.name, LIST_PREFIX + entry.name)}
    in_lists -= {entry.name for entry in written.feature}
    names = {entry.name for entry in entries}
    not_in_schema = [name for name in draft.features if name not in names]
    lacking = []
    for entry in entries:
        name = _feature_for(draft, entry.name, not_in_schema)
        if name not in draft.features:
            lacking.append(entry.name)
        _follow_entry(draft, name, entry, is_list=entry.name in in_lists)
    draft.feature_lists += [entry.name for entry in entries if entry.name in in_lists - set(draft.feature_lists)]
    draft.basis = f"The types, shapes and presence are those of the schema. {draft.basis}".strip()
    draft.basis = draft.basis.replace(BLANKS_LATER, "")
    if lacking:
        draft.notes.append(
            f"The source lacks {listed(lacking)}, which the schema has. If it was renamed, set `column`."
        )
    lengths = [name for name in not_in_schema if name.endswith(STEP_LENGTHS) and name in draft.feature_lists]
    if others := [name for name in not_in_schema if name not in lengths]:
        draft.notes.append(f"The schema does not have {listed(others)}. Those features are inferred.")
    if lengths:
        draft.notes.append(
            f"The shards will also have the feature lists {listed(lengths)}, which your parser can ignore. "
            "To check the shards by the schema, add them to it as INT."
        )


def _feature_for(draft: Draft, wanted: str, unclaimed: list[str]) -> str:
    """The name of the feature for an entry of the schema. One that the draft has under another name is claimed."""
    if wanted in draft.features:
        return wanted
    if wanted.startswith("__"):  # No feature can have such a name, so one reads it as its column.
        name = next((name for name in unclaimed if draft.features[name].settings.get("column") == wanted), f"x{wanted}")
        draft.notes.append(f'Column "{wanted}" is stored as "{name}", since no name may start with "__".')
        if name in unclaimed:
            unclaimed.remove(name)
        return name
    spellings = [name for name in unclaimed if folded(name) == folded(wanted)]
    if len(spellings) == 1:  # Runs match a column in any such spelling.
        draft.merge_features(spellings, wanted, draft.features[spellings[0]])
        unclaimed.remove(spellings[0])
    return wanted


def _kind_of(entry: Any) -> str | None:
    return _KINDS.get(protos("schema").FeatureType.Name(entry.type))


def _follow_entry(draft: Draft, name: str, entry: Any, *, is_list: bool) -> None:
    in_examples = draft.layout.format == "tfrecord"
    guess = draft.features.get(name, Guess({"type": "string", "optional": True}))
    settings = _typed(guess.settings, entry, in_examples=in_examples)
    if name != entry.name:
        settings["column"] = entry.name
    inferred = settings.get("shape") or []
    if in_examples and guess.settings.get("optional") and _may_be_empty(entry):
        inferred = inferred or [None]
    if draft.layout.format == "csv" and settings["type"] == "string" and _has_one_value(entry):
        inferred = []  # The cell is that value, though its text looks like a list.
    if settings["type"] != "tensor":
        settings["shape"] = (inferred or [None]) if is_list else _shape(entry, inferred)
    settings["optional"] = not _is_required(entry)
    is_retyped = settings["type"] != guess.settings["type"]
    comment = "" if is_retyped else guess.comment
    if is_retyped:
        draft.forget_notes_on(name)
    if guess.settings["type"] == "timestamp" and not is_retyped:
        comment = "It is stored as microseconds since 1970. For another unit, `derive` it."
        draft.note_on(name, comment)
    if settings["type"] == "class_label":
        comment = "The schema has it as a number, which is its place in `names`. Give them in your order."
        draft.note_on(name, comment)
    draft.features[name] = Guess({key: value for key, value in settings.items() if value}, comment)


def _typed(inferred: Settings, entry: Any, *, in_examples: bool) -> Settings:
    """The inferred type where it is stored as the schema says, and otherwise the plain one."""
    kind = str(_kind_of(entry))
    feature = Feature(**inferred)
    stored = "int64" if feature.type == "class_label" else feature.kind
    is_packed_from_text = feature.type == "float64" and not in_examples
    has_other_numbers = feature.type == "class_label" and all(map(str.isdecimal, feature.names or ()))
    if stored == kind and not is_packed_from_text and not has_other_numbers:
        return dict(inferred)
    kept: Settings = {key: inferred[key] for key in ("shape", "column") if key in inferred}
    is_other_number = in_examples and {stored, kind} == {"int64", "float"}
    return {"type": _PLAIN_TYPES[kind], **kept, **({"format": INT_OR_FLOAT} if is_other_number else {})}


def _shape(entry: Any, inferred: list[int | None]) -> list[int | None]:
    """One value is a scalar. Where the schema leaves the number open, the data decides between that and a list."""
    if entry.HasField("shape"):
        sizes: list[int | None] = [dim.size for dim in entry.shape.dim]
        return sizes if math.prod(size or 1 for size in sizes) > 1 else [1] * len(inferred[:1])
    counts = entry.value_count
    if counts.HasField("max") and counts.min == counts.max:
        return [counts.max] if counts.max > 1 or inferred else []
    return [None, *inferred[1:]] if inferred else []


def _has_one_value(entry: Any) -> bool:
    if entry.HasField("shape"):
        return all(dim.size == 1 for dim in entry.shape.dim)
    return bool(entry.value_count.max == 1)


def _may_be_empty(entry: Any) -> bool:
    """Whether a record without a value still has the feature, as an empty list. That is how TFDV infers such data."""
    return _is_required(entry) and not entry.HasField("shape") and entry.value_count.min == 0


def _is_required(entry: Any) -> bool:
    return bool(entry.presence.min_fraction >= 1)
