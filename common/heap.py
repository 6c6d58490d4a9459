"""The allocator's settings for a process that byzmd owns."""

import ctypes
import sys

MIB = 2**20
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8


def keep_freed_memory() -> None:
    """glibc hands each freed message back to the system, and faults it in again a round later."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 64 * MIB)
        mallopt(M_TOP_PAD, 16 * MIB)
        mallopt(M_MMAP_THRESHOLD, 16 * MIB)
        mallopt(M_ARENA_MAX, 1)  # Or each of gRPC's threads would keep a heap of its own.
