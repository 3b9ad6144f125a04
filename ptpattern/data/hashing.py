"""A number for each row, by which equal rows are found."""

import numpy as np


def mixed(bits: np.ndarray) -> np.ndarray:
    """Scramble uint64 values by one round of xorshift and multiplication."""
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)


def row_hashes(x: np.ndarray) -> np.ndarray:
    """Return a hash of each row, (N,) uint64. Model files hold such hashes, so the function must never change."""
    salts = mixed(mixed(np.arange(1, x.shape[1] + 1, dtype=np.uint64)))
    blocks = np.array_split(x, 1 + x.size // 2**15)
    return np.concatenate([mixed(mixed(block.view(f"u{x.itemsize}") + salts)).sum(1) for block in blocks])
