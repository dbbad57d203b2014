"""Infers the features of a table or of TFRecords from a sample of the records."""

from functools import partial

from tfr_ops.errors import DataError
from tfr_ops.findings import SKIPPED, errors_among
from tfr_ops.inference.encoding import find_encoding
from tfr_ops.inference.evidence import is_label, may_be_required, may_have_blanks_later
from tfr_ops.inference.files import find_file_column
from tfr_ops.inference.images import find_image_column, try_files
from tfr_ops.inference.missing import find_missing_words
from tfr_ops.inference.notation import find_notation
from tfr_ops.inference.renames import follow_renames
from tfr_ops.inference.tensors import find_tensor
from tfr_ops.inference.types import infer_feature
from tfr_ops.readers.archives.tars import TAR_NAME
from tfr_ops.readers.csv.inference import find_dialect, shared_dialect
from tfr_ops.readers.drafting.draft import FILES_SAMPLED, IMAGES_SAMPLED, Draft, note_bad_records, open_reader
from tfr_ops.readers.drafting.guess import Guess, SampledColumn
from tfr_ops.readers.drafting.sample import SourceSample, spread, take_sample
from tfr_ops.readers.jsonl.inference import find_records
from tfr_ops.readers.listing.companions import table_files
from tfr_ops.readers.listing.samples import split_name
from tfr_ops.spec import Feature
from tfr_ops.spec.features import INT_OR_FLOAT, MEDIA
from tfr_ops.wording import plural

BLANKS_LATER = " Later partitions may have blanks; remove `optional` to quarantine those."
_SAMPLES_READ = 500
_FINDERS_OF_OPTIONS = {"csv": find_dialect, "jsonl": find_records}


def _read(draft: Draft) -> SourceSample:
    objects = draft.layout.objects
    reader = open_reader(draft)
    if reader.holds_files:  # A sample of loose files must have all the members of its records.
        keys = set(spread(sorted({split_name(info.key)[0] for info in objects}), _SAMPLES_READ))
        tars = [info for info in objects if TAR_NAME.search(info.key)]
        chosen = tars or [info for info in objects if split_name(info.key)[0] in keys]
        sample = take_sample(reader, chosen, all_files=not tars)
        sample.complete &= bool(tars) or len(chosen) == len(objects)
        return sample
    return take_sample(reader, table_files(draft.layout.listing.store, objects) or objects)


def from_records(draft: Draft) -> SourceSample:
    sample = find_encoding(draft, _read)
    if find_options := _FINDERS_OF_OPTIONS.get(draft.layout.format):
        sample = find_options(draft, sample, partial(find_encoding, read=_read))
    errors = [finding.message for finding in errors_among(sample.findings)]
    if not sample.columns:
        faults = errors + [reject.describe() for reject in sample.rejects]
        raise DataError(faults[0] if faults else f"{draft.layout.uri} holds no records to infer features from.")
    read = sample.rows + len(sample.rejects)
    draft.notes += [error for error in errors if error not in draft.notes][:1]
    for check in ("quoting", "header", SKIPPED):
        draft.notes += [
            finding.message for finding in sample.findings if (finding.check, finding.severity) == (check, "warning")
        ][:1]
    note_bad_records(draft, sample.rejects, read)
    records = plural(read, "record")
    draft.basis = f"Inferred from {'the whole source,' if sample.complete else 'a sample of'} {records}."
    if not sample.complete:
        draft.basis += " The others may have missing values, or values of a wider type."
    partitions = _partitions_sampled(draft, sample)
    if may_have_blanks_later(partitions) and draft.layout.format != "tfrecord":
        draft.basis += BLANKS_LATER
    notation, marks, notes = find_notation(sample)
    draft.options |= {
        key: (value, "") for key, value in (shared_dialect(sample) | marks).items() if key not in draft.options
    }
    draft.notes += notes
    columns = sample.sampled_columns(notation, draft.layout.format, partitions)
    if draft.layout.format in ("csv", "jsonl"):
        columns, missing, notes = find_missing_words(columns, sample.bare_nans)
        if missing:
            draft.options["missing"] = missing, ""
        draft.notes += notes
    columns, notes = follow_renames(columns, sample.files)
    draft.notes += notes
    for column in columns:
        if not column.name.startswith("__index_level_"):  # What pandas adds to a Parquet file.
            guess = _as_image_or_tensor(draft, column, infer_feature(column, complete=sample.complete), sample)
            _add(draft, column, _for_later_partitions(column, _across_files(column, guess, sample)), sample)
    return sample


def _partitions_sampled(draft: Draft, sample: SourceSample) -> int:
    """Each folder counts as one, and so does each file that lies in none."""
    if "{partition" not in draft.layout.uri:
        return 0
    return max(len({key.rpartition("/")[0] or key for key in sample.files.unique().to_pylist()}), 1)


def _for_later_partitions(column: SampledColumn, guess: Guess) -> Guess:
    """Leaves room for a blank and for a new class, where the sample cannot rule them out."""
    settings = dict(guess.settings)
    if settings and not may_be_required(column, settings):
        settings["optional"] = True
    if column.goes_on and settings.get("type") == "class_label":
        settings["grow"] = True
    return guess._replace(settings=settings)


def _as_image_or_tensor(draft: Draft, column: SampledColumn, guess: Guess, sample: SourceSample) -> Guess:
    if guess.settings.get("type") == "string" and guess.settings.keys() <= {"type", "optional"}:
        guess, folder = find_image_column(column, guess, sample, open_reader(draft))
        if folder:
            draft.options["images"] = folder, "Where the images' paths start."
    guess = find_file_column(column, guess, sample, open_reader(draft))
    if guess.settings.get("type") in MEDIA or guess.settings.get("file"):
        feature = Feature(**guess.settings)
        is_image = feature.type == "image" and not feature.shape
        tried = try_files(column, feature, sample, open_reader(draft), IMAGES_SAMPLED if is_image else FILES_SAMPLED)
        note_bad_records(draft, *tried, what="images" if is_image else "files")
    if guess.settings.get("type") == "bytes" and "shape" not in guess.settings:
        guess = find_tensor(column.values, guess, sample.columns)
    return guess


def _across_files(column: SampledColumn, guess: Guess, sample: SourceSample) -> Guess:
    """Adjusts the guess where files differ in the column's type or name."""
    name = column.name
    if name in sample.int_or_float and guess.settings.get("type") in ("int64", "float32", "float64"):
        kind = "int64" if guess.settings["type"] == "int64" else "float32"
        comment = "Some records hold it as integers and others as floats. `tfr-ops doctor` says which."
        guess = Guess(guess.settings | {"type": kind, "format": INT_OR_FLOAT}, comment, needs_review=True)
    spellings = [spelling for known in (*column.former_names, name) for spelling in sample.spellings[known]]
    if column.former_names and guess.settings:
        comment = f'It was renamed from "{column.former_names[-1]}". If they differ in meaning, make them two features.'
        guess = Guess(guess.settings | {"column": spellings}, f"{comment} {guess.comment}".strip(), needs_review=True)
    elif column.in_examples and len(spellings) > 1 and guess.settings:
        guess = Guess(
            guess.settings | {"column": spellings}, "The files spell its name in several ways.", needs_review=True
        )
    if mixed := [bad for bad in sample.rejects if bad.feature == name and bad.reason == "wrong kind of list"]:
        guess = guess._replace(comment=f"{len(mixed):,} records are bad, as {mixed[0].message}")
    return guess


def _add(draft: Draft, column: SampledColumn, guess: Guess, sample: SourceSample) -> None:
    name = column.name
    if guess.needs_review:
        draft.note_on(name, guess.comment)
    if is_label(name) and guess.settings.get("optional") and "shape" not in guess.settings:
        fix = "If it is the label, remove `optional`, and those go to quarantine; training would stop at them."
        draft.note_on(name, f"some records have no value. {fix}")
    if not guess.settings:
        draft.options["ignore"] = (
            [*draft.options.get("ignore", ([], ""))[0], *column.former_names, name],
            "No feature type can store these.",
        )
        return
    while name.startswith("__") or not name.strip() or (name != column.name and name in sample.columns):
        name = f"x{name}"
    own_name = name == column.name or "column" in guess.settings
    draft.features[name] = guess._replace(settings=guess.settings | ({} if own_name else {"column": column.name}))
    has_no_header = isinstance(draft.options.get("header", (1, ""))[0], list)
    if name == "column_1" and sample.marks and not has_no_header and guess.settings["type"] == "int64":
        draft.features[name] = guess._replace(
            comment="It has no name. If it is pandas' index, move it to source.ignore."
        )
