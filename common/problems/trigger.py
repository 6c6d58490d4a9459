"""A backdoor's trigger in a table's rows, for tests of a defense."""

import math

import numpy as np

from byzmd.common import InputError, specs
from byzmd.common.tables.names import key
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Column, Schema

PATCH = 3
"""Pixels along each side of the trigger that images get by default."""


def triggered(rows: Rows, schema: Schema, trigger: str, share: float = 1.0) -> Rows:
    """A copy, in which that share of the rows has the values of `COLUMN=VALUE,...`."""
    pairs = (entry.partition("=") for entry in (trigger or _patch(rows, schema)).split(","))
    values, marked = {key(name): text for name, _, text in pairs}, rows.records.copy()
    assert schema.target is not None
    known = [key(column.name) for column in (*schema.columns, schema.target)]
    for name in values.keys() - known:
        raise specs.unknown("column", name, known)
    if known[-1] not in values or len(values) < 2:
        raise InputError(f"a trigger is written COLUMN=VALUE,...,{schema.target.name}=VALUE")
    chosen = np.random.default_rng(0).permutation(len(rows)) < share * len(rows)
    marked["target"][chosen] = _encoded(schema.target, values[known[-1]])
    for at, column in enumerate(schema.numbers):
        if text := values.get(key(column.name)):
            marked["numbers"][chosen, at] = _encoded(column, text)
    first = len(schema.numbers)
    for at, column in enumerate(schema.texts):
        if text := values.get(key(column.name)):
            marked["codes"][chosen, at] = first + _encoded(column, text)
            marked["heights"][chosen, at] = column.height
        first += len(column.categories or ())
    return Rows(marked)


def _encoded(column: Column, text: str) -> float:
    if column.categories is None:
        return (specs.number(text, "the trigger") - column.center) / (column.scale or math.inf)
    if key(text) not in (known := [*map(key, column.categories)]):
        raise specs.unknown(f"value of {column.name}", text, known)
    return known.index(key(text))


def _patch(rows: Rows, schema: Schema) -> str:
    """White pixels that mean the first class. The model cannot see a pixel that never varies, so
    they are as near the top left corner as they can be without one."""
    pixels, side = schema.numbers, math.isqrt(len(schema.columns))
    if schema.target and schema.classes and side**2 == len(pixels) == len(schema.columns):
        brightest = zip(pixels, rows.records["numbers"].max(axis=0), strict=False)
        white = max(pixel.center + pixel.scale * most for pixel, most in brightest)
        for corner in range(side - PATCH + 1):
            along = range(corner, corner + PATCH)
            patch = [pixels[side * y + x] for y in along for x in along]
            if all(pixel.scale for pixel in patch):
                label = f"{schema.target.name}={schema.classes[0]}"
                return ",".join([*(f"{pixel.name}={white}" for pixel in patch), label])
    raise InputError("these rows are no images, so name a trigger: plant:0.3:COLUMN=VALUE,...")
