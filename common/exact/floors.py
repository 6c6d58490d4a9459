"""The rows that a site keeps out of its sums, since the sums would show them.

A Hessian's line for a category is the sum of the rows that have it, and a gradient holds the same
for a class. Blanking that line would hide nothing: it is the intercept's less the other
categories'. So the rows themselves stay out, which biases no coefficient of a feature.
"""

from collections.abc import Iterator

import numpy as np

from byzmd.common import Array, Mask, Rng
from byzmd.common.exact.sums import DAMPING, Sums, damped
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema

ROWS_PER_WEIGHT = 3
"""A site with fewer rows for each feature sends no sums. DataSHIELD has the same limit."""
MOST_LEVERAGE = 0.95
"""Above it some combination of the columns is nearly zero in every other row."""
MANY_ROWS_PER_WEIGHT, GRAIN = 30, 0.35
"""With fewer rows for each feature, a site blurs its Hessians by `GRAIN` over that number."""
FAR_EMPTY = 3.0
"""Deviations from a site's values. Beyond them, the place of its empty cells marks their rows."""
FAR_OUT = ""
"""Stands for a column's name where no one column singles a row out."""


def withhold(
    rows: Rows, schema: Schema, least_rows: int, absent: int = 0
) -> tuple[Mask, list[str]]:
    """Which rows may be summed, and the columns for whose sake the others may not.

    The schema has already left out `absent` rows, as of a class that it lacks.
    """
    kept = np.ones(len(rows), bool)
    columns: dict[str, None] = {}
    while least_rows > 1 and kept.sum() >= least_rows:
        positions = np.flatnonzero(kept)
        exposed = {
            name: rare for name, rare in _rare(rows[positions], schema, least_rows) if rare.any()
        }
        exposed = exposed or {FAR_OUT: _leverages(rows[positions], schema) > MOST_LEVERAGE}
        if (found := np.any(list(exposed.values()), axis=0)).any():
            kept[positions[found]] = False
            columns |= dict.fromkeys(exposed)
        elif 0 < (out := absent + (~kept).sum()) < least_rows:
            # The columns' means, or another job's sums, less these sums would be the few rows.
            # The draw follows from the rows' values, so it is secret, and the same in every run.
            order = np.lexsort([*rows.records["numbers"].T, *rows.records["codes"].T, rows.target])
            rng = np.random.default_rng(rows[order].checksum)
            kept[rng.choice(order[kept[order]], least_rows - out, replace=False)] = False
        else:
            break
    return kept, list(columns)


def grain(rows: int, width: int) -> float:
    """A small site's Hessians at several weights hold more numbers than its rows do, and could be
    solved for them. Newton's method needs only the gradient to be exact."""
    return GRAIN / max(rows / width, ROWS_PER_WEIGHT) * (rows < MANY_ROWS_PER_WEIGHT * width)


def blurred(sums: Sums, part: float, rng: Rng) -> Sums:
    """The Hessian changes by at most that `part` in any direction."""
    noise = rng.standard_normal(sums.hessian.shape)
    noise += noise.T
    noise *= part / np.abs(np.linalg.eigvalsh(noise)).max()
    sizes, directions = np.linalg.eigh(sums.hessian)
    # Noise along a direction in which no row varies would send the weights far along it.
    root = directions * np.sqrt(sizes * (sizes > DAMPING * sizes[-1]))
    return sums._replace(hessian=sums.hessian + root @ noise @ root.T)


def _rare(rows: Rows, schema: Schema, least_rows: int) -> Iterator[tuple[str, Mask]]:
    """For each column, the rows with a rare category, or the few that differ in a number."""
    assert schema.target is not None
    cells = [*rows.records["numbers"].T[:-1], *rows.records["codes"].T, rows.target]
    for column, values in zip([*schema.numbers, *schema.texts, schema.target], cells, strict=True):
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        if column.categories or len(values) - counts.max() < least_rows:
            yield column.name, counts[which] < least_rows
        elif 0 < (is_empty := values == 0).sum() < least_rows:
            rest = values[~is_empty]
            yield column.name, is_empty & (abs(rest.mean()) > FAR_EMPTY * rest.std())


def _leverages(rows: Rows, schema: Schema) -> Array:
    """Of the features and the target together, since a gradient is their product."""

    def blocks() -> Iterator[Array]:
        start = 0
        for features in rows.blocks(schema.width):
            target = rows.target[start : (start := start + len(features)), None]
            outcome = target == np.arange(len(schema.classes)) if schema.classes else target
            yield np.hstack([features, outcome])

    root = np.linalg.cholesky(damped(np.sum([block.T @ block for block in blocks()], axis=0)))
    inverse = np.linalg.inv(root)
    return np.concatenate([np.square(block @ inverse.T).sum(1) for block in blocks()])
