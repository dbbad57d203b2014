"""Byte-level loops, compiled by Numba on first use and cached on disk."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled code checks no bounds, so a kernel that reads untrusted bytes must check its own."""
    try:
        return numba.njit(cache=True, nogil=True, _nrt=True)(function)
    except RuntimeError:  # No folder to cache in.
        return numba.njit(nogil=True)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper of the kernels in its own module. It cannot allocate, and so needs no reference counting."""
    return numba.njit(nogil=True, _nrt=False, forceinline=True)(function)
