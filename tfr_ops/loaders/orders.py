"""Seeded orders. They use our own hash, since NumPy's shuffles may change between releases."""

import numpy as np

from tfr_ops.records.hashing import mix

Seed = tuple[int, ...]


def hashes(count: int, seed: Seed) -> np.ndarray:
    """Return that many random uint64."""
    key = np.zeros(1, np.uint64)
    for number in seed:
        key = mix(np.array([number % 2**64], np.uint64), key)
    return mix(np.arange(count, dtype=np.uint64), key)


def permutation(count: int, seed: Seed) -> np.ndarray:
    # With each index in the low bits of its hash, a plain sort replaces the slower argsort.
    low_bits = np.uint64(2 ** count.bit_length() - 1)
    keys = (hashes(count, seed) & ~low_bits) | np.arange(count, dtype=np.uint64)
    return (np.sort(keys) & low_bits).astype(np.int64)
