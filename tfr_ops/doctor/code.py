"""Generates Python code that parses the files with plain TensorFlow."""

from collections.abc import Collection, Iterator

from tfr_ops.doctor import content, pixels
from tfr_ops.doctor.expectation import ExpectedFeature
from tfr_ops.doctor.profile import ObservedFeature, ObservedFeatures
from tfr_ops.doctor.report import MAX_BAD_IMAGES, FileReport
from tfr_ops.records.writing import BYTES, FLOAT, INT64, NO_KIND

DTYPES = {BYTES: "string", FLOAT: "float32", INT64: "int64", NO_KIND: "string"}

_DEFAULTS = {BYTES: '""', FLOAT: "0.0", INT64: "-1"}
_INTEGER_OF_SIZE = {1: "uint8", 2: "uint16", 4: "int32", 8: "int64"}
_FLOAT_OF_SIZE = {1: "uint8", 2: "float16", 4: "float32", 8: "float64"}
_TO_URL_SAFE_BASE64 = (('r"^data:[^,]*,|\\s"', '""'), ('r"\\+"', '"-"'), ('"/"', '"_"'))
"""The code of each pattern and its replacement. TensorFlow decodes only that alphabet, with no header or spaces."""
_DECODE = """def decode(image):
    return tf.cond(
        image == b"",
        lambda: tf.zeros([0, 0, 3], tf.uint8),  # The record has none.
        lambda: tf.io.decode_image(image, channels=3, expand_animations=False),
    )


def decode_all(images):
    signature = tf.RaggedTensorSpec([None, None, 3], tf.uint8, ragged_rank=1)
    return tf.map_fn(lambda image: tf.RaggedTensor.from_tensor(decode(image)), images, fn_output_signature=signature)"""
_READ = """def read(file, skipped):
    numbered = tf.data.TFRecordDataset(file{option}).enumerate()
    return numbered.filter(lambda number, _: tf.reduce_all(number != skipped)).map(lambda _, record: record)"""


def literal(text: str) -> str:
    """Return a safe string literal. Names come from the data, and must not be able to inject code."""
    escaped = ascii(text)
    return escaped if '"' in text or "'" in text else f'"{escaped[1:-1]}"'


def description(profile: ObservedFeature, profiles: ObservedFeatures) -> str:
    """Return the code of the tf.io feature description that reads this feature."""
    dtype = f"tf.{DTYPES[profile.kind]}"
    length = profile.lengths.only
    is_sometimes_kindless = profile.kinds.total() < profile.present
    is_in_context = profiles.sequences and not profile.key.in_list
    # For a feature of no kind, TensorFlow takes the default in an Example, and fails in a SequenceExample's context.
    if not length or (is_sometimes_kindless and is_in_context):
        return f"tf.io.RaggedFeature({dtype})"
    shape = "[]" if length == 1 else f"[{length}]"
    arguments = [shape, dtype]
    if profile.key.in_list:
        if profile.present < profiles.records:
            arguments.append("allow_missing=True")
        return f"tf.io.FixedLenSequenceFeature({', '.join(arguments)})"
    if profile.kinds.total() < profiles.records:
        default = _DEFAULTS[profile.kind] if length == 1 else f"[{_DEFAULTS[profile.kind]}] * {length}"
        arguments.append(f"default_value={default}")
    return f"tf.io.FixedLenFeature({', '.join(arguments)})"


def write_code(
    profiles: ObservedFeatures,
    files: list[FileReport],
    expectations: list[ExpectedFeature],
    skip_faulty: bool,
    bad_images: Collection[tuple[str, int]],
) -> str:
    """Return a program that defines `parse` and `dataset` for the files."""
    ordered = [profile for key, profile in sorted(profiles.items()) if key.name]
    context = [profile for profile in ordered if not profile.key.in_list]
    lists = [profile for profile in ordered if profile.key.in_list]
    images = [profile for profile in ordered if _is_decoded_by_helper(profile, profiles, bool(bad_images))]

    lines = ["import tensorflow as tf", ""]
    lines += ["FEATURES = {", *(_entry(profile, profiles) for profile in context), "}"]
    if lists:
        lines += ["SEQUENCE_FEATURES = {", *(_entry(profile, profiles) for profile in lists), "}"]
    if images:
        lines += ["", "", _DECODE]

    lines += ["", "", "def parse(record):"]
    if lists:
        lines += ["    example, sequences = tf.io.parse_single_sequence_example(record, FEATURES, SEQUENCE_FEATURES)"]
    elif context:
        lines += ["    example = tf.io.parse_single_example(record, FEATURES)"]
    else:
        lines += ["    example = record"]
    raw = {expected.name: expected for expected in expectations if expected.dtype}
    for profile in context:
        if _has_one_value(profile, profiles) and profile not in images:
            value = f"example[{literal(profile.key.name)}]"
            lines += [f"    {value} = {step}" for step in _decoding(profile, value, raw.get(profile.key.name))]
    lines += [_image_step(profile, profiles) for profile in images]
    lines += ["    return example, sequences" if lists else "    return example"]

    lines += ["", "", *_reading(files, bad_images)]
    lines += ["dataset = records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)"]
    if skip_faulty:
        lines += ["# This skips the records on which the code above fails."]
        lines += ["dataset = dataset.ignore_errors(log_warning=True)"]
    return "\n".join(lines) + "\n"


def _entry(profile: ObservedFeature, profiles: ObservedFeatures) -> str:
    """Return the feature's line in the description, with a comment if it needs a default."""
    line = f"    {literal(profile.key.name)}: {description(profile, profiles)},"
    if "default_value" not in description(profile, profiles):
        return line
    missing = profiles.records - profile.kinds.total()
    return f"{line}  # The default is used for {missing:,} of {profiles.records:,} records."


def _has_one_value(profile: ObservedFeature, profiles: ObservedFeatures) -> bool:
    """Whether every record has exactly one bytes value of it."""
    in_all = profile.kinds[BYTES] == profile.kinds.total() == profiles.records
    return in_all and profile.lengths.only == 1 and not profile.key.in_list


def _is_decoded_by_helper(profile: ObservedFeature, profiles: ObservedFeatures, has_bad_images: bool) -> bool:
    """Whether it holds images that one line does not decode: lists of them, or some that are absent or bad."""
    if profile.kind != BYTES or profile.content not in content.TENSORFLOW_IMAGES or profile.has_16_bit_png:
        return False
    if profile.key.in_list and profile.lengths.only != 1:
        return False
    if profile.share(content.IMAGES) != profile.share(content.TENSORFLOW_IMAGES):
        return has_bad_images  # Otherwise they stay bytes, since decoding would lose valid records.
    return not _has_one_value(profile, profiles)


def _image_step(profile: ObservedFeature, profiles: ObservedFeatures) -> str:
    value = f"{'sequences' if profile.key.in_list else 'example'}[{literal(profile.key.name)}]"
    is_scalar = description(profile, profiles).startswith("tf.io.FixedLenFeature([],")
    return f"    {value} = {'decode' if is_scalar else 'decode_all'}({value})"


def _decoding(profile: ObservedFeature, value: str, expected: ExpectedFeature | None) -> Iterator[str]:
    """Yield the code of each step that decodes `value`, which is the code of a bytes feature."""
    label = profile.content
    size = profile.sizes.only
    if profile.has_16_bit_png and profile.contents["PNG"] == profile.contents.total():
        yield f"tf.io.decode_png({value}, dtype=tf.uint16)  # The default would keep only the high byte."
    elif label.removeprefix("base64 ") in content.TENSORFLOW_IMAGES:
        if label not in content.IMAGES:
            for old, new in _TO_URL_SAFE_BASE64:
                yield f"tf.strings.regex_replace({value}, {old}, {new})"
            yield f"tf.io.decode_base64({value})"
        if profile.share(content.IMAGES) == profile.share(content.TENSORFLOW_IMAGES):
            yield f"tf.io.decode_image({value}, channels=3, expand_animations=False)"
    elif profile.is_text and profile.contents[content.OTHER_TEXT]:
        # Converting to UTF-8 changes nothing in a value that already is.
        is_utf8 = f'tf.strings.unicode_transcode({value}, "UTF-8", "UTF-8") == {value}'
        recoded = f'tf.strings.unicode_transcode({value}, "windows-1252", "UTF-8")'
        yield f"tf.where(  # The encoding is a guess.\n        {is_utf8},\n        {value},\n        {recoded},\n    )"
    elif (dtype := content.tensor_dtype(label)) and profile.contents[label] == profile.contents.total():
        yield f"tf.io.parse_tensor({value}, tf.{dtype})"
    elif expected and size and (dtype := _raw_dtype(expected, size)):
        yield f"tf.reshape(tf.io.decode_raw({value}, tf.{dtype}), {list(expected.shape)})"
    elif layout := profile.pixel_layout:
        height, width, pixel_size = layout
        sides = [f"example[{literal(height)}]", f"example[{literal(width)}]"]
        yield _raw_pixels(value, sides, pixels.of_pixel(pixel_size, profile.sample))
    elif label == content.PIXELS and size:
        yield _raw_pixels(value, [], pixels.of_square(size, profile.sample))


def _raw_dtype(expected: ExpectedFeature, size: int) -> str | None:
    """Return the dtype with which `size` bytes fill the expected shape: the expected one, or else the most alike."""
    if expected.variable:
        return None
    item_size, rest = divmod(size, expected.size)
    if rest or item_size not in _INTEGER_OF_SIZE:
        return None
    dtype = str(expected.dtype)
    bits = 8 * item_size
    if dtype.endswith(str(bits)) or (dtype == "bool" and item_size == 1):
        return dtype
    return _FLOAT_OF_SIZE[item_size] if "float" in dtype else _INTEGER_OF_SIZE[item_size]


def _raw_pixels(value: str, sides: list[str], readings: list[pixels.PixelReading]) -> str:
    """Return the likeliest reading, and each other one as a line that is commented out."""

    def code_of(reading: pixels.PixelReading) -> str:
        shape = ", ".join([*sides, *map(str, reading.shape)])
        return f"tf.reshape(tf.io.decode_raw({value}, tf.{reading.dtype}), [{shape}])"

    code, *others = map(code_of, readings)
    if others:
        code += "  # A guess. Its size also fits:"
    elif not sides:
        code += "  # A guess, from its size."
    return code + "".join(f"\n    # {value} = {other}" for other in others)


def _reading(files: list[FileReport], bad_images: Collection[tuple[str, int]]) -> Iterator[str]:
    """Yield the lines that define `records`."""
    for scheme in ("az://", "s3://"):
        if any(file.file.startswith(scheme) for file in files):
            yield f"# TensorFlow reads {scheme} only with a plugin. Without one, copy the files and change these paths."
    if len(bad_images) > MAX_BAD_IMAGES:
        yield "# Too many images are bad to list. TensorFlow fills in a JPEG with a hole, so drop those with --repair."
        bad_images = ()
    for number, compression in enumerate(dict.fromkeys(file.compression for file in files)):
        names = [file.file for file in files if file.compression == compression]
        yield from ("files = [", *(f"    {literal(name)}," for name in names), "]")
        option = "" if compression == "none" else f', compression_type="{compression.upper()}"'
        reader = f"tf.data.TFRecordDataset(files{option})"
        if bad_images:
            skipped = [sorted(record for file, record in bad_images if file == name) for name in names]
            yield "# Each file's records with a bad image. TensorFlow would fill in a JPEG with a hole, and not fail."
            yield from (f"bad = tf.ragged.constant({skipped}, tf.int64)", "", "", _READ.format(option=option), "", "")
            reader = "tf.data.Dataset.from_tensor_slices((files, bad)).flat_map(read)"
        yield f"records = {reader}" if number == 0 else f"records = records.concatenate({reader})"
