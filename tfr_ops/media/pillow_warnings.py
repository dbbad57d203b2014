"""Keeping Pillow quiet about the images that we decode, and only about those.

Warning filters belong to the whole process: one that stays would hide the warnings about the caller's own images, and
`catch_warnings` on a decoding thread would undo the filters that other threads set. So Pillow's modules get a stand-in
for `warnings`, which passes everything on except from a thread that is inside `quietly`.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

_MODULES = "Image", "JpegImagePlugin", "PngImagePlugin", "TiffImagePlugin"
"""The modules of Pillow that give warnings about the formats that we read."""
_is_quiet = ContextVar("is_quiet", default=False)


class _Warnings:
    def warn(self, message: Any, category: Any = None, stacklevel: int = 1, **options: Any) -> None:
        if not _is_quiet.get():
            warnings.warn(message, category, stacklevel + 1, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(warnings, name)


@cache
def _install() -> None:
    for name in _MODULES:
        vars(import_module(f"PIL.{name}"))["warnings"] = _Warnings()


@contextmanager
def quietly() -> Iterator[None]:
    _install()
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
