"""Reads the files in which a dataset describes itself. They concern all samples, so a fault in one stops the run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from tfr_ops.limits import MAX_DEPTH, MAX_TEXT_RECORD_SIZE, PastLimit, check_depth, check_size
from tfr_ops.readers.base import Reader
from tfr_ops.readers.encodings import WrongEncoding, decode_file
from tfr_ops.readers.yaml_documents import parse_yaml
from tfr_ops.storage import ObjectInfo

MAX_LABELS_SIZE = MAX_TEXT_RECORD_SIZE // 8
"""The bytes of one image's label file, or of a list of classes. Many such files are fetched at once."""


@contextmanager
def naming(uri: str) -> Iterator[None]:
    """Puts a file's name before the messages that are written to follow it."""
    try:
        yield
    except WrongEncoding as error:
        raise error.about(uri) from None
    except PastLimit as error:
        raise PastLimit(f"{uri} {error}") from None


def read_text(reader: Reader, info: ObjectInfo, limit: int = MAX_LABELS_SIZE) -> str:
    with naming(reader.store.uri(info.key)):
        check_size(info.size, limit)
        return decode_file(reader.store.read(info.key, etag=info.etag), reader.source.encoding)


def read_lines(reader: Reader, info: ObjectInfo) -> list[str]:
    """The lines of a file that are not blank."""
    return [line.strip() for line in read_text(reader, info).splitlines() if line.strip()]


def read_json(reader: Reader, info: ObjectInfo, limit: int = MAX_LABELS_SIZE) -> Any:
    """None if it is not JSON."""
    text = read_text(reader, info, limit)
    with naming(reader.store.uri(info.key)):
        return parse_json(text)


def parse_json(text: str) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return None
    except RecursionError:
        check_depth(MAX_DEPTH + 1)


def read_yaml(reader: Reader, info: ObjectInfo) -> Any:
    """None if it is not YAML."""
    text = read_text(reader, info)
    with naming(reader.store.uri(info.key)):
        try:
            return parse_yaml(text)
        except yaml.YAMLError:
            return None
