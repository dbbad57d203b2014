"""The features that a column may be, judging by its Arrow type and by how its text is written."""

import math
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import among, filled, is_binary, is_list, is_text, matches, only, plain, tidied
from tfr_ops.features.cast import cast_column
from tfr_ops.features.lists import QUOTED_ITEM, VALID, flatten, split_cells
from tfr_ops.features.numbers import NUMBER
from tfr_ops.features.rounded import ROUNDED_FIX, rounded_ids
from tfr_ops.features.text import to_string
from tfr_ops.features.times import YEAR_LAST
from tfr_ops.findings import quoted
from tfr_ops.inference.evidence import stays_whole
from tfr_ops.media.formats import base64_image, image_format
from tfr_ops.readers.drafting.guess import (
    CODE_NAME,
    MAX_BAD_FRACTION,
    QUICK_SAMPLE_SIZE,
    Guess,
    SampledColumn,
    try_cast,
)
from tfr_ops.readers.notation import DAY_FIRST, UNKNOWN, respell
from tfr_ops.records.arrays import is_valid
from tfr_ops.spec import Feature

_TIME_FORMATS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_LIKE_A_NUMBER = rf"[-+\x{{2212}}\d.,'\s\x{{A0}}\x{{202F}}]+|{NUMBER}|(?i:-?inf.*)"
_NEARLY_ALL = 0.9
_IMAGES_TRIED = 50
_MAX_DIMENSIONS = 8
_MIN_WRITTEN_WITH_ZERO = 30  # Fewer numbers may all end in .0 by chance.
_MAX_OTHER_TEXT = 0.05  # With more, it is a column of text that has some numbers.
_NO_SHAPE = "No shape fits its lists, or they hold nulls."


def candidates(column: SampledColumn) -> Iterator[Guess]:
    """Candidate features, the narrowest first."""
    values = column.values
    if column.mixed:
        yield Guess({"type": "string", "format": "json"}, "Its type differs from file to file.", needs_review=True)
    if is_list(values.type):
        elements, counts, _ = flatten(values, ())
        shape = _outer_shape(column, filled(pc.list_value_length(values))[is_valid(values)]) + _inner_shape(values)
        if column.step_sizes is not None:
            shape = [None, *(column.step_sizes - {0, 1} if len(column.step_sizes) == 1 else ())]
        elif column.in_examples and counts.max() <= 1 and "/object/" not in column.name:
            shape = []
        for guess in _element_guesses(column._replace(values=elements, untyped=False)):
            if guess.settings["type"] != "image" or not shape:
                yield guess._replace(settings=guess.settings | ({"shape": shape} if shape else {}))
        yield Guess({"type": "string", "format": "json"}, _NO_SHAPE)
        return
    if column.untyped and is_text(values.type):
        yield from _list_cell_guesses(column)
    if column.marks is None and is_text(values.type) and _are_json_lists(values):
        yield Guess({"type": "string", "format": "json"}, _NO_SHAPE)
    yield from _element_guesses(column)
    yield Guess({"type": "string", "format": "json"})


def _are_json_lists(text: pa.Array) -> bool:
    return bool(matches(text.drop_null(), r'(?s)\[\s*(?:(?:[-\d"{[]|null|true|false|NaN).*)?\]').all())


def _outer_shape(column: SampledColumn, lengths: np.ndarray) -> list[int | None]:
    """How many boxes or labels a record has varies, even where a few records agree."""
    varies = "/object/" in column.name or len(lengths) < 2 or lengths.min() != lengths.max() or not lengths[0]
    return [None if varies else int(lengths[0])]


def _inner_shape(values: pa.Array) -> list[int | None]:
    inner = plain(values.flatten())
    if not is_list(inner.type):
        return []
    return [int(filled(pc.list_value_length(inner)).max(initial=1)), *_inner_shape(inner)]


def _list_cell_guesses(column: SampledColumn) -> Iterator[Guess]:
    text = tidied(column.values).drop_null()
    if not len(text) or matches(text, r"(?s)\[.*\]").mean() < 1 - MAX_BAD_FRACTION:
        return
    inner = _cell_dimensions(text[int(filled(pc.binary_length(text)).argmax())].as_py())[1:]
    numeric = not matches(text, r"(?s).*[\"'].*").any()
    elements, counts, states = split_cells(text, [None, *inner], numeric=numeric)
    shape = _outer_shape(column, counts[states == VALID] // math.prod(size or 1 for size in inner)) + inner
    for guess in _element_guesses(column._replace(values=to_string(elements)[0], untyped=numeric, marks=None)):
        # Without quotes, [words in brackets] are more likely text than a list.
        if not numeric or guess.settings["type"] != "string" or not len(elements):
            yield guess._replace(settings=guess.settings | {"shape": shape})


def _cell_dimensions(cell: str) -> list[int | None]:
    """The length of the first list at each depth."""
    sizes: list[int] = []
    depth = counted = 0
    for token in re.findall(rf"[][]|{QUOTED_ITEM}|[^][\s,]+", cell):
        if token == "]":
            depth -= 1
            counted = min(counted, depth)
            continue
        if 0 < depth <= counted:
            sizes[depth - 1] += 1
        if token == "[":
            depth += 1
            if depth > len(sizes) and counted == len(sizes):
                sizes.append(0)
                counted = depth
    return [max(1, size) for size in sizes[:_MAX_DIMENSIONS]]


def _element_guesses(column: SampledColumn) -> Iterator[Guess]:
    values = column.values.drop_null()
    kind = values.type
    if is_binary(kind):
        first = values[:_IMAGES_TRIED].to_pylist()
        if 2 * sum(bool(image_format(cell) or base64_image(cell)) for cell in first) > len(first):
            yield Guess({"type": "image"})
        text, problems = to_string(values)
        if not problems and not matches(text, r"(?s).*[\x00-\x08\x0e-\x1a].*").any():
            yield Guess({"type": "string"})
        yield Guess({"type": "bytes"})
        return
    if pa.types.is_boolean(kind):
        yield Guess({"type": "bool"})
    elif pa.types.is_integer(kind):
        yield Guess({"type": "int64"})
    elif pa.types.is_floating(kind):
        numbers = filled(values)
        with np.errstate(over="ignore"):
            same = np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)
        yield Guess({"type": "float32" if same else "float64"})
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        yield Guess({"type": "timestamp"})
    elif pa.types.is_decimal(kind):
        yield from _number_guesses(column._replace(marks=None), to_string(values)[0])
    elif is_text(kind):
        yield from _text_guesses(column, tidied(values, "nan").drop_null())
    yield Guess({"type": "string"})


def _text_guesses(column: SampledColumn, text: pa.Array) -> Iterator[Guess]:
    if not len(text):
        return
    if column.untyped:
        yield from _bool_guesses(column, pc.ascii_lower(text))
        if matches(text[:QUICK_SAMPLE_SIZE], _LIKE_A_NUMBER).mean() > 0.5:
            yield from _number_guesses(column, text)
    dated = matches(text, YEAR_LAST.replace("{4}", r"{2}(?:\d\d)?"))
    if dated.mean() < _NEARLY_ALL and matches(text[:QUICK_SAMPLE_SIZE], NUMBER).any():
        return
    if not dated.any():
        yield Guess({"type": "timestamp"})
        return
    gap = re.split(r"\d+", text[int(dated.argmax())].as_py())[1]
    if column.notation.order != UNKNOWN:
        # With its format in the spec, a file that has only early days of a month can be read too.
        date = gap.join(["%d", "%m", "%Y"] if column.notation.order == DAY_FIRST else ["%m", "%d", "%Y"])
        yield from (Guess({"type": "timestamp", "format": date + clock}) for clock in _TIME_FORMATS)
    yield Guess({"type": "timestamp"})
    if dated.mean() < _NEARLY_ALL and not try_cast(column, {"type": "timestamp"}, only(text, ~dated), 0):
        return
    yield Guess({"type": "string"}, _advice_on_dates(column, only(text, dated).drop_null(), gap), needs_review=True)


def _bool_guesses(column: SampledColumn, words: pa.Array) -> Iterator[Guess]:
    """Programs write true and false. People write yes and no, and sooner or later "yes, in part"."""
    if among(words, ("true", "false")).mean() > _NEARLY_ALL:
        yield Guess({"type": "bool"})
    # NO alone may be Norway, N alone north, and Y alone an axis.
    said_yes = among(words, ["yes"]).any() or (among(words, ["y"]).any() and among(words, ["n"]).any())
    if said_yes and among(words, ("true", "false", "yes", "no", "y", "n")).mean() > _NEARLY_ALL:
        if column.may_widen:
            yield Guess({"type": "string"}, "If it will never be anything but yes or no, it can be a bool.")
        yield Guess({"type": "bool"})


def _advice_on_dates(column: SampledColumn, dates: pa.Array, gap: str) -> str:
    """Names the formats that fit dates whose order or century is not plain."""
    is_short = not matches(dates, YEAR_LAST).any()
    dates = dates[:QUICK_SAMPLE_SIZE]
    orders = (
        {"day": "%d %m %y", "month": "%m %d %y", "year": "%y %m %d"}
        if is_short
        else {"day": "%d %m %Y", "month": "%m %d %Y"}
    )
    formats = {first: order.replace(" ", gap) for first, order in orders.items()}
    fitting = {
        first: date + clock
        for first, date in formats.items()
        for clock in reversed(_TIME_FORMATS)
        if try_cast(column, {"type": "timestamp", "format": date + clock}, dates, 0)
    }
    (_, likeliest), *others = (fitting or formats).items()
    fix = f'If they are dates, write {{type: timestamp, format: "{likeliest}"}}'
    fix += "".join(f', or "{date}" for the {first} first' for first, date in others)
    if is_short:
        return f"Its years have two digits, of which 69 to 99 would be read as 19xx and the rest as 20xx. {fix}."
    return f"Its values do not show whether the day or the month comes first. {fix}."


def _number_guesses(column: SampledColumn, text: pa.Array) -> Iterator[Guess]:
    rounded = rounded_ids(column.name, text)
    if rounded.any() and not matches(text, r"-?\d+[.,]\d*[1-9]\d*").any():
        example = quoted(text[int(rounded.argmax())].as_py())
        comment = f"{rounded.sum():,} of {len(text):,} values are rounded, such as {example}. {ROUNDED_FIX}"
        yield Guess({"type": "string"}, f"{comment} As a string, the intact ones stay exact.", needs_review=True)
    bare, problems = respell(text, Feature(type="float64"), column.notation, column.marks)
    if problems:
        fix = 'If they are numbers, declare float64, and set source.decimal to "." or ",".'
        yield Guess({"type": "string"}, f"Its marks may be for decimals or for thousands. {fix}", needs_review=True)
    if CODE_NAME.fullmatch(column.name) or matches(text, r"-?0\d+|\+\d{7,}|\d{3}( \d{3})+").any():
        yield Guess({"type": "string"}, "It looks like a code, not a number.")
    numbers = only(bare, matches(bare, rf"[-+\x{{2212}}]?[\d'\s\x{{A0}}\x{{202F}}]*\.\d*|{NUMBER}|(?i:[-+]?inf.*)"))
    count = len(numbers) - numbers.null_count
    integers = matches(numbers, r"[-+]?\d+").sum()
    # pandas writes 517.0 for 517 in those files where a value is missing.
    may_be_by_pandas = len(text) < len(column.values) and (integers or count >= _MIN_WRITTEN_WITH_ZERO)
    is_by_pandas = may_be_by_pandas and matches(numbers, r"[-+]?\d+(?:\.0)?").sum() == count
    is_too_long_for_a_float = (
        matches(numbers, r"[-+]?\d{16,}(?:\.0*)?").any() and matches(numbers, r"[-+]?\d+(?:\.0*)?").sum() == count
    )
    if not (integers == count or is_by_pandas or is_too_long_for_a_float):
        yield from _float_guesses(numbers)
    elif is_too_long_for_a_float or stays_whole(column, numbers):
        comment = "" if integers == count else "All are whole, though written with .0, as pandas does."
        yield Guess({"type": "int64"}, comment)
    else:
        comment = "All are whole so far. If they always will be, it can be an int64."
        yield from (guess._replace(comment=comment) for guess in _float_guesses(numbers))
    if 0 < numbers.null_count <= _MAX_OTHER_TEXT * len(numbers):
        others = ", ".join(map(quoted, pc.unique(text.filter(numbers.is_null()))[:3].to_pylist()))
        fix = "To read the rest as numbers, declare float64; the others are then bad records, or source.missing."
        comment = f"{numbers.null_count:,} of {len(numbers):,} values are not numbers, such as {others}. {fix}"
        yield Guess({"type": "string"}, comment, needs_review=True)


def _float_guesses(numbers: pa.Array) -> Iterator[Guess]:
    wide, _ = cast_column(numbers, Feature(type="float64", optional=True))
    with np.errstate(over="ignore"):
        narrow = pa.array(np.unique(filled(wide)).astype(np.float32))
    # A float32 has kept the digits if its shortest spelling is the number that was typed.
    if np.array_equal(filled(narrow.cast(pa.string()).cast(pa.float64())), np.unique(filled(wide))):
        yield Guess({"type": "float32"})
    yield Guess({"type": "float64"}, "float32 would lose digits.")
