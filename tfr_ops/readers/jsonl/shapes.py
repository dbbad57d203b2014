"""Tells from the head of a JSON file whether its records lie elsewhere than in its outermost objects."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from tfr_ops.findings import quoted
from tfr_ops.readers.columns import MAX_FIELDS, folded
from tfr_ops.readers.jsonl.cursor import UNFINISHED, value_end
from tfr_ops.readers.jsonl.records import SPLIT_INDEX, SPLIT_NAMES, SPLIT_ROWS
from tfr_ops.records.arrays import as_bytes

_RECORDS_KEY = re.compile(r"data|results?|records|rows|items|hits|docs|values?|features|entries|examples|instances")
_PAGING_KEY = re.compile(
    r"next.*|prev(ious)?(_.*)?|has_?(more|next)|(per_?)?pag(e|ing|ination).*|cursor|offset|limit|total_?(pages|results)"
    r"|last_?evaluated_?key|scanned_?count|@odata.*"
)
_ENVELOPE_KEY = re.compile(
    rf"{_PAGING_KEY.pattern}|_?meta(_?data)?|_?links|info|version|schema|status.*|ok|success|code|message|errors?"
    r"|count|total.*|object|kind|type|crs|(index|column)_names|took|timed_out|_shards|max_score|consumed_?capacity|request_?id"
)
"""The keys that describe a file or a response, and not a record."""
_PANDAS_LABEL = re.compile(r"-?\d+|\d{4}-\d\d-\d\dT.*")
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*([{\[])\s*(.?)")
_ARRAY_IN_NEXT_LINE = re.compile(rb"[ \t,]*[\r\n]\s*\[")
_TURN = re.compile(rb'\[\s*\{\s*"(role|content|from)"')
_TURN_KEYS = {"role", "content", "tool_calls", "tool_call_id", "from", "value"}
_NESTED = re.compile(rb":\s*[{\[]")
_MANY_RECORDS = 10
"""A source whose only object holds this many others is hardly meant as one record."""
_MAX_WRAPPERS = 4


class FileShape(NamedTuple):
    what: str
    """What the file holds, to follow "holds"."""
    settings: dict[str, str]
    """The options of the source that read it."""
    is_certain: bool
    """False where the file may as well be one record."""
    arrays: Sequence[list[Any]] = ()
    """The first records, if they are arrays."""
    left_out: Sequence[str] = ()
    """The keys beside the records."""

    def advice(self) -> str:
        settings = " and ".join(f"`{option}: {value}`" for option, value in self.settings.items())
        if self.settings.get("orient") == "documents":
            other = "If each item of the arrays is a record, write `orient: records`."
        else:
            other = "If each outermost value is one record, write `orient: documents`."
        return f"holds {self.what}. To read each of those as a record, write {settings} in the source. {other}"


def find_shape(
    head: bytes, *, is_alone: bool, wanted: Collection[str] = (), lists: Collection[str] = ()
) -> FileShape | None:
    """None for plain records. `wanted` has the folded columns of the spec, and `lists` those that may be lists.

    `is_alone` says that the source has no other file, so that one record would be all of it.
    """
    start = _START.match(head)
    if start is None:
        return None
    begin = start.start(1)
    end = value_end(as_bytes(head), begin)
    is_cut = end == UNFINISHED
    first = head[begin:] if is_cut else head[begin:end]
    if start[1] == b"{":
        document = _parsed(first) if _NESTED.search(first) else None
        is_one_of_many = not is_cut and bool(head[end:].strip())
        if not document or (is_one_of_many and not _has_paging(document)):
            return None
        first_object = _FirstObject(is_alone and not is_one_of_many, is_one_of_many, is_cut, wanted, lists)
        return first_object.shape(document, path=[], beside=[])
    if not is_cut and b"\n" not in first and _ARRAY_IN_NEXT_LINE.match(head, end):
        lines = [_parsed(line) for line in head[begin:].splitlines()[:MAX_FIELDS]]
        arrays = [line for line in lines if isinstance(line, list)]
        return FileShape("an array in each line", {"orient": "documents"}, True, arrays)
    if not (is_alone or is_cut) and _TURN.match(first) and _are_only_turns(_parsed(first)):
        return FileShape("an array of turns, which is a conversation", {"orient": "documents"}, True)
    if start[2] == b"[":
        return FileShape("an array of arrays", {"orient": "records"}, True, _whole(_parsed(first) or [], is_cut))
    # The objects may be the pages of a response.
    if start[2] == b"{" and value_end(as_bytes(head), start.start(2)) != UNFINISHED:
        return find_shape(head[start.start(2) :], is_alone=False, wanted=wanted)
    return None


def _are_only_turns(items: list[Any] | None) -> bool:
    """Whether the items are turns with no key that would say which conversation each belongs to."""
    turns = items or []
    return _are(dict, turns) and all(_is_turn(turn.keys()) and turn.keys() <= _TURN_KEYS for turn in turns if turn)


def _is_turn(keys: Collection[str]) -> bool:
    has_role = "role" in keys and any(key in keys for key in ("content", "parts", "tool_calls"))
    return has_role or ("from" in keys and "value" in keys)


def _parsed(text: bytes) -> Any:
    """As much of the start of a value as is strict JSON."""
    while text:
        with suppress(ValueError):
            return from_json(text, allow_partial=True)
        text = text[: len(text) // 2]
    return None


def _whole(values: list[Any], is_cut: bool) -> list[Any]:
    """The values without the one in which the head ends, unless that is the only one."""
    return values[:-1] if is_cut and len(values) > 1 else values


def _has_paging(document: dict[str, Any]) -> bool:
    inner = [key for value in document.values() if isinstance(value, dict) for key in value]
    return any(_PAGING_KEY.fullmatch(folded(key)) for key in [*document, *inner])


def _are(kind: type, values: Iterable[Any]) -> bool:
    """Whether there are values, and all but null are of this kind."""
    return set(map(type, values)) - {type(None)} == {kind}


def _are_labels(keys: Iterable[str]) -> bool:
    return all(map(_PANDAS_LABEL.fullmatch, keys))


def _are_of_one_type(values: Iterable[Any]) -> bool:
    return len(set(map(type, values)) - {type(None)}) <= 1


class _FirstObject(NamedTuple):
    """What is known of a file's first object."""

    is_alone: bool
    is_one_of_many: bool
    is_cut: bool
    wanted: Collection[str]
    lists: Collection[str]

    def shape(self, members: dict[str, Any], path: list[str], beside: list[str]) -> FileShape | None:
        """The shape of the object under `path`. `beside` has the other keys of the objects around it."""
        if len(members) > 1 and (table := self._table(members, path, beside)):
            return table
        inner: dict[str, Any] = {
            key: value for key, value in members.items() if isinstance(value, dict | list) and value
        }
        for key in sorted(inner, key=lambda key: (not _RECORDS_KEY.fullmatch(folded(key)), -len(inner[key]))):
            if _ENVELOPE_KEY.fullmatch(folded(key)):
                continue
            others = [*beside, *(other for other in members if other != key)]
            if isinstance(inner[key], list):
                found = self._array(inner[key], [*path, key], others)
            else:
                found = self.shape(inner[key], [*path, key], others) if len(path) < _MAX_WRAPPERS else None
            if found or len(members) > MAX_FIELDS:
                return found
        return self._table(members, path, beside) if len(members) == 1 else None

    def _array(self, items: list[Any], path: list[str], beside: list[str]) -> FileShape | None:
        is_named = bool(_RECORDS_KEY.fullmatch(folded(path[-1])))
        are_arrays = is_named and _are(list, items)
        if not (are_arrays or _are(dict, items)):
            return None
        keys = set() if are_arrays else {folded(key) for item in items[:_MANY_RECORDS] for key in item or ()}
        if _is_turn(keys) and not is_named:
            return None
        is_paged = any(_PAGING_KEY.fullmatch(folded(key)) for key in beside)
        is_usual = is_named or (is_paged and not self.is_one_of_many) or (self.is_alone and len(items) > 1)
        # An order has "items" too.
        is_all_the_data = self.is_alone and is_named and folded(path[-1]) != "items" and len(items) > 1
        is_wanted = self._is_wanted(keys, [path[0], *beside])
        is_certain = is_all_the_data or is_wanted or self._is_certain(beside, len(items), is_usual=is_usual)
        name = ".".join(path)
        what = f"{'arrays' if are_arrays else 'objects'} under the key {quoted(name)}"
        return FileShape(what, {"records": name}, is_certain, _whole(items, self.is_cut) if are_arrays else (), beside)

    def _is_certain(self, beside: list[str], count: int, *, is_usual: bool) -> bool:
        is_envelope = all(_ENVELOPE_KEY.fullmatch(folded(key)) for key in beside)
        return (is_usual and is_envelope) or (self.is_alone and count >= _MANY_RECORDS)

    def _is_wanted(self, inner: Collection[str], outer: list[str]) -> bool:
        """Whether the spec reads keys of the inner objects, and none of those around them."""
        roots = {name.partition(".")[0] for name in self.wanted}
        return not roots.isdisjoint(inner) and roots.isdisjoint(map(folded, outer))

    def _table(self, members: dict[str, Any], path: list[str], beside: list[str]) -> FileShape | None:
        """The shape of an object that is a whole table, as pandas writes them."""
        values = _whole(list(members.values()), self.is_cut)
        names = next((members[key] for key in SPLIT_NAMES if key in members), None)
        rows = next((members[key] for key in SPLIT_ROWS if key in members), None)
        has_names = isinstance(names, list) and not _are(dict, names)
        has_rows = _are(list, rows) if isinstance(rows, list) else self.is_cut and SPLIT_INDEX in members
        if has_names and has_rows:
            beside = [*beside, *(key for key in members if key not in (*SPLIT_NAMES, *SPLIT_ROWS, SPLIT_INDEX))]
            orient = "split"
            count = len(rows or members[SPLIT_INDEX])
            is_usual = True
        elif all(isinstance(value, dict) and value for value in values) and (keyed := self._keyed(members, values)):
            orient = keyed
            labels = members if orient == "index" else values[0]
            count = len(labels)
            is_usual = self.is_alone or _are_labels(labels)
        elif all(isinstance(value, list) for value in values) and self._are_columns(values):
            orient = "columns"
            count = len(values[0])
            is_usual = self.is_alone and not any(folded(key) in self.lists for key in members)
        else:
            return None
        what = "objects, each under a key of its own" if orient == "index" else f"the rows of a table, by {orient}"
        settings = ({"records": ".".join(path)} if path else {}) | {"orient": orient}
        is_certain = self._is_certain(beside, count, is_usual=is_usual) and not self.is_one_of_many
        return FileShape(what, settings, is_certain, left_out=beside)

    def _are_columns(self, arrays: list[list[Any]]) -> bool:
        lengths = set(map(len, arrays))
        are_several = len(arrays) > 1 or self.is_cut
        return are_several and len(lengths) == 1 and min(lengths) > 1 and not all(_are(dict, it) for it in arrays)

    def _keyed(self, members: dict[str, Any], objects: list[dict[str, Any]]) -> str | None:
        """The orient of an object of objects: whether the outer keys or the inner ones are those of the records."""
        first = objects[0]
        are_aligned = all(list(other) == list(first) for other in objects)
        has_inner_labels = _are_labels(first)
        if _are_labels(members) and not has_inner_labels:
            return "index"
        if len(objects) == 1:
            return "columns" if has_inner_labels or (self.is_cut and len(first) > MAX_FIELDS) else None
        if not are_aligned:
            are_alike = all(2 * len(first.keys() & other.keys()) >= len(first) for other in objects[:_MANY_RECORDS])
            return "index" if are_alike else None
        if has_inner_labels and not _are_labels(members):
            return "columns"
        fits_columns = all(_are_of_one_type(column.values()) for column in objects)
        fits_index = all(_are_of_one_type(record[key] for record in objects) for key in first)
        if fits_columns != fits_index:
            return "columns" if fits_columns else "index"
        return "columns" if len(first) >= len(objects) else "index"
