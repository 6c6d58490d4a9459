"""An attacker that has no table, and makes up rows to fit the master's schema."""

import logging
from dataclasses import replace

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema
from byzmd.worker.workload import Workload

log = logging.getLogger("byzmd")

ROWS = 256
RETURN_SPREAD = 0.01


class Impostor(Workload):
    def set_up(self, setup: pb.Setup) -> pb.Ready:
        if setup.schema:
            log.info("this attacker has no --data, so it makes up its rows")
            schema, rng = Schema.from_json(setup.schema), np.random.default_rng(setup.seed)
            rows = made_up_rows(schema, len(setup.problem.constraints), rng)
            self.source = replace(self.source, train=rows)
        return super().set_up(setup)


def made_up_rows(schema: Schema, constraints: int, rng: np.random.Generator) -> Rows:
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
