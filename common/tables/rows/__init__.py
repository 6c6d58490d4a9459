"""Encoded rows, which a worker samples from or maps from disk without parsing anything."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Self

import numpy as np
import xxhash

from byzmd.common import Array

_HEAD = struct.Struct("<5Q")
"""The number of rows, and the lengths of their fields."""
_BLOCK = 2**20
"""Features expanded at a time when all rows are scored."""


class Rows:
    """One record a row, so that a batch is one gather.

    numbers: the scaled numbers, then a 1 if the model has an intercept.
    codes: for each text column, the feature that its category switches on, or -1.
    heights: the value of that feature, or 0.
    target: the class's index (-1 for one unknown to the schema) or the scaled number.
    times: for survival, the one until the event or the censoring.
    groups: for each constraint, whether the row counts towards it.
    """

    def __init__(self, records: Array) -> None:
        self.records = records

    @classmethod
    def blank(cls, count: int, numbers: int, codes: int, groups: int, times: int = 0) -> Self:
        fields = [
            ("numbers", "<f8", (numbers,)),
            ("target", "<f8", ()),
            ("times", "<f8", (times,)),
            ("heights", "<f8", (codes,)),
            ("codes", "<i4", (codes,)),
            ("groups", "?", (groups,)),
        ]
        return cls(np.zeros(count, np.dtype(fields, align=True)))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: slice | Array) -> "Rows":
        """A slice is a view; an array of positions makes a copy."""
        return Rows(self.records[index] if isinstance(index, slice) else self.records.take(index))

    @property
    def target(self) -> Array:
        return self.records["target"]

    @property
    def time(self) -> Array:
        return np.asarray(self.records["times"].sum(1))

    @property
    def groups(self) -> Array:
        return self.records["groups"]

    def features(self, width: int) -> Array:
        """The dense matrix. Categories are expanded only here, so a million rows stay small."""
        numbers: Array = self.records["numbers"]
        if numbers.shape[1] == width:
            return numbers
        dense = np.zeros((len(self), width))
        dense[:, : numbers.shape[1] - 1] = numbers[:, :-1]
        dense[np.arange(len(self))[:, None], self.records["codes"]] = self.records["heights"]
        dense[:, -1] = numbers[:, -1]  # The intercept, which is also where a code of -1 has landed.
        return dense

    def blocks(self, width: int) -> Iterator[Array]:
        """The features of all rows, a few at a time."""
        step = max(1, _BLOCK // width)
        return (self[start : start + step].features(width) for start in range(0, len(self), step))

    @cached_property
    def checksum(self) -> int:
        """Of the fields alone: the padding between them holds anything."""
        names = self.records.dtype.names or ()
        return xxhash.xxh3_64_intdigest(b"".join(self.records[name].tobytes() for name in names))

    def write(self, file: IO[bytes]) -> None:
        """Append these rows to `file`, for `read` in a process of the same launcher."""
        sizes = [self.records[name].shape[1] for name in ("numbers", "codes", "groups", "times")]
        file.write(_HEAD.pack(len(self), *sizes))
        file.write(np.ascontiguousarray(self.records).view(np.uint8).data)
        file.flush()

    @classmethod
    def read(cls, data: memoryview) -> Self:
        """The rows at the start of `data`, uncopied: processes that map one file share them."""
        count, *sizes = _HEAD.unpack_from(data)
        return cls(np.frombuffer(data, cls.blank(0, *sizes).records.dtype, count, _HEAD.size))
