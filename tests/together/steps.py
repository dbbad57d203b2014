"""The base of the reference for each transform, written from docs/reference/transforms.md and splits.md.

A step says how it is spelt in a spec, what it does to the columns, and what it does to one partition's records.
To add one, write its class in one of the files beside this, and draw it in strategies.py.
"""

import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    type: str
    """A feature's type, or "list" for integers of a fixed number, or "sequence" for any number of them."""
    optional: bool = False
    classes: str | None = None
    """Of a class_label: "named", "fitted" or "grown"."""
    grown_by: tuple | None = None
    """The vocabulary whose growing ids it holds. The manual leaves their order open, so the reference keeps values."""
    constants: tuple = ()
    """The (feature, operation) of each fitted step that it comes from."""
    is_joined: bool = False


class NothingToFitOn(Exception):
    """A fitted feature has no value in train."""


def float32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def without(mapping, name):
    return {key: value for key, value in mapping.items() if key != name}


class Step:
    def spec(self):
        """Its entry under `transforms`."""
        raise NotImplementedError

    def code(self):
        """The Python that has to lie beside the spec."""
        return ""

    def columns(self, columns):
        """The columns after it."""
        return columns

    def apply(self, records, side, constants):
        """One partition's records after it. `__split` and `__sampled` in each say what the hashes decide."""
        return records

    def defaults(self, defaults, constants):
        """What the loaders put for a missing value after it, by feature."""
        return defaults

    def lets_a_join_bear_on_all(self, columns):
        """Whether joined values may decide anything after it, so that no feature is fitted on an open window."""
        return False
