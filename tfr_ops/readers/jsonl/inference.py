"""Finds where the records of a JSON source lie."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from tfr_ops.findings import some_of
from tfr_ops.readers.columns import MAX_FIELDS
from tfr_ops.readers.csv.first_row import FirstRow, judge_first_row, numbered_names
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.heads import heads, text_files
from tfr_ops.readers.drafting.sample import SourceSample
from tfr_ops.readers.jsonl.reader import is_alone
from tfr_ops.readers.jsonl.records import KEY
from tfr_ops.readers.jsonl.shapes import FileShape, find_shape

_OTHER_ORIENTS = {
    "documents": "If each item of the arrays is a record, write `orient: records`.",
    "columns": "If the outer keys are those of the records, write `orient: index`.",
    "index": "If the outer keys are the names of the columns, write `orient: columns`.",
}


def find_records(draft: Draft, sample: SourceSample, read: Callable[[Draft], SourceSample]) -> SourceSample:
    """Adds `records` and `orient` to the spec where the files need them, and returns the sample under them."""
    files = text_files(draft)
    alone = is_alone(draft.layout.uri, files)
    texts = heads(draft, files, decodes_cells=False)
    shapes = {key: shape for key, text in texts.items() if (shape := find_shape(text.head, is_alone=alone))}
    if not shapes:
        return sample
    key = max(shapes, key=lambda key: shapes[key].is_certain)
    shape = shapes[key]
    if not shape.is_certain:
        if sample.rows == len(sample.files.unique()):
            draft.notes.append(f"Each file is read as one record. {key} {shape.advice()}")
        return sample
    draft.options |= {option: (value, "") for option, value in shape.settings.items()}
    draft.notes.append(_note(key, shape))
    _name_values(draft, shape.arrays)
    sample = read(draft)
    if KEY in sample.columns and _counts_rows(sample.columns[KEY], sample.files):
        del sample.columns[KEY]
        draft.options["ignore"] = [KEY], "It only numbers the rows, as pandas' index does."
    return sample


def _note(key: str, shape: FileShape) -> str:
    sentences = [f"{key} holds {shape.what}, and the spec reads each of those as a record."]
    if other := _OTHER_ORIENTS.get(shape.settings.get("orient", "")):
        sentences.append(other)
    if shape.left_out:
        sentences.append(f"It leaves out the keys beside them: {some_of(shape.left_out)}.")
    return " ".join(sentences)


def _name_values(draft: Draft, arrays: Sequence[Any]) -> None:
    """Arrays of one length are rows, and their values are columns. Any others are lists."""
    if not all(isinstance(array, list) for array in arrays):
        return
    widths = set(map(len, arrays))
    are_objects = all(isinstance(value, dict | None) for array in arrays for value in array)
    if are_objects or len(widths) > 1 or max(widths) > MAX_FIELDS:
        return
    rows = [[value if isinstance(value, str) else json.dumps(value) for value in array] for array in arrays]
    may_be_names = all(isinstance(value, str) for value in arrays[0])
    if may_be_names and judge_first_row([rows]) is FirstRow.NAMES:
        draft.options["header"] = 1, "The first array has the names. If it is a record, list the names here."
    else:
        comment = "A name for each value of an array. To read an array as one list, delete this line."
        draft.options["header"] = numbered_names(max(widths)), comment
        if may_be_names:
            draft.notes.append("The first array is read as a record. If it has the names, write `header: 1`.")


def _counts_rows(keys: pa.Array, files: pa.Array) -> bool:
    """Whether the keys are 0, 1, 2 and so on in each file."""
    counts: dict[str, int] = {}
    for key, file in zip(keys.to_pylist(), files.to_pylist(), strict=True):
        if key != str(counts.setdefault(file, 0)):
            return False
        counts[file] += 1
    return True
