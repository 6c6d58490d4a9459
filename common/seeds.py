"""Every random draw of a run, derived from its seed."""

import hashlib

import numpy as np

Rng = np.random.Generator


def sub_seed(seed: int, label: str) -> int:
    """A 64-bit seed for one worker (by name) or one purpose."""
    digest = hashlib.blake2b(f"{seed}/{label}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def round_rng(seed: int, number: int, stream: int = 0) -> np.random.Generator:
    """The generator for one round. Stream 0 draws batches; other uses take other streams."""
    # NumPy would split the seed into the same words, at several times the cost.
    words = (seed & 0xFFFFFFFF, seed >> 32) if seed >> 32 else (seed,)
    return np.random.Generator(np.random.PCG64(np.array([*words, number, stream], np.uint32)))
