"""An attacker that has no table, and makes up rows to fit the master's schema."""

from dataclasses import replace

import numpy as np

from byzmd.common import Rng, log
from byzmd.common.brief import Brief
from byzmd.common.problems import Source
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema
from byzmd.worker.compute.workload import Workload

ROWS = 256
RETURN_SPREAD = 0.01


class Impostor(Workload):
    def load(self, brief: Brief, schema: Schema | None, index: int, seed: int) -> None:
        super().load(brief, schema, index, seed)
        self.checksum = 0  # So it is not asked about a table.

    def _rows(self, brief: Brief, schema: Schema | None, seed: int) -> Source:
        if schema is None:
            return self.source
        log.info("this attacker has no --data, so it makes up its rows")
        rows = made_up_rows(schema, len(brief.problem.constraints), np.random.default_rng(seed))
        return replace(self.source, train=rows)


def made_up_rows(schema: Schema, constraints: int, rng: Rng) -> Rows:
    """Noise on the scale of encoded rows. No column tells anything of the target."""
    if schema.target is None:
        rows = Rows.blank(ROWS, schema.width, 0, 0)
        rows.records["numbers"] = rng.normal(0, RETURN_SPREAD, (ROWS, schema.width))
        return rows
    first = len(schema.numbers)
    rows = Rows.blank(ROWS, first + 1, len(schema.texts), constraints)
    rows.records["numbers"] = np.c_[rng.standard_normal((ROWS, first)), np.ones(ROWS)]
    for index, column in enumerate(schema.texts):
        count = len(column.categories or ())
        rows.records["codes"][:, index] = first + rng.integers(count, size=ROWS)
        rows.records["heights"][:, index] = column.height
        first += count
    classes = len(schema.classes)
    rows.target[:] = rng.integers(classes, size=ROWS) if classes else rng.standard_normal(ROWS)
    rows.groups[:] = True
    return rows
