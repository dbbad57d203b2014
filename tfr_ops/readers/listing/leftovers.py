"""Files that lie among data and are never data, detected by their names alone."""

import re
from collections.abc import Collection

from tfr_ops.readers.endings import COMPRESSIONS, TABLE_KINDS

_MARKERS = (
    "_SUCCESS",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_started_",
    "_committed_",
    "_delta_log",
    "_spark_metadata",
)
_DATA_ENDING = re.compile(
    rf"\.({'|'.join(TABLE_KINDS + COMPRESSIONS)}|txt|(tf)?records?(-\d+-of-\d+)?|jpe?g|png|webp|tiff?)$",
    re.I,
)
_TEMPORARY = re.compile(
    r"(~|\.(tmp|bak|partial|crdownload|opdownload|filepart|gstmp|inprogress|_COPYING_|aria2|!qB|swp))$"
    r"|(^|/)(#[^/]+#$|beam-temp-[^/]+/|_tmp\.)",
    re.I,
)
_TEMPORARY_AFTER_A_NAME = re.compile(
    r"\.(part|temp|download|incomplete|uploading|pending|lock|old|orig|backup|bak[-_.]?\d+|tmp[-_.]?\d[\w-]*|~\d+~)$",
    re.I,
)
"""These are ordinary words too: Dask names its finished files 0.part and 1.part."""
_S3TRANSFER = re.compile(r"\.(?!\d{8})[0-9a-fA-F]{8}$")
_RSYNC = re.compile(r"\.(.+)\.[A-Za-z0-9]{6}")


def is_clutter(name: str) -> bool:
    """What operating systems, Hadoop and Spark leave beside data, and the spec itself. It is not worth a note."""
    return (
        name.startswith((".", "~$", "__MACOSX", *_MARKERS))
        or name.endswith((".crc", "_$folder$", ".yaml", ".yml"))
        or name.lower() in ("thumbs.db", "desktop.ini")
    ) and not _is_rsyncs(name)


def temporaries(keys: Collection[str], pattern: str) -> set[str]:
    """The unfinished copies and the backups among these keys, except for those that the pattern asks for by name."""
    suffixes = {key: match for key in keys if (match := _suffix(key))}
    unfinished = {key for key in keys if key != pattern and _is_rsyncs(key.rpartition("/")[2])}
    if not suffixes:
        return unfinished
    stems = {key[: match.start()] for key, match in suffixes.items()}
    names = set()
    endings = set()
    for key in (key for key in keys if key not in suffixes):
        names |= stems & {key, key.rpartition(".")[0]}
        endings |= {_ending(key)} - {""}
    for key, match in suffixes.items():
        stem = key[: match.start()]
        suffix = match[0]
        if pattern.endswith(suffix) or (suffix.lstrip("/") in pattern and not key.endswith(suffix)):
            continue
        if match.re is _S3TRANSFER:  # A hash in a finished file's name has one case.
            certain = suffix not in (suffix.lower(), suffix.upper()) or _ending(stem) in endings
        else:
            certain = match.re is _TEMPORARY or bool(_ending(stem))
        if certain or stem in names:
            unfinished.add(key)
    return unfinished


def _suffix(key: str) -> re.Match[str] | None:
    return _TEMPORARY.search(key) or _TEMPORARY_AFTER_A_NAME.search(key) or _S3TRANSFER.search(key)


def _ending(key: str) -> str:
    return match[1].lower().partition("-")[0] if (match := _DATA_ENDING.search(key)) else ""


def _is_rsyncs(name: str) -> bool:
    """rsync writes a.csv as .a.csv.Xy12Ab."""
    return name.startswith(".") and (match := _RSYNC.fullmatch(name)) is not None and bool(_ending(match[1]))
