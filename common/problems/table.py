"""The problems that train on a user's table."""

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.problems.base import Problem
from byzmd.common.problems.cox import Cox
from byzmd.common.problems.linear import Linear
from byzmd.common.problems.logistic import Logistic
from byzmd.common.problems.portfolio import Portfolio
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema

_PROBLEMS = {kind.__name__.lower(): kind for kind in (Linear, Logistic, Cox, Portfolio)}


def make_table_problem(
    settings: ProblemSettings, schema: Schema, train: Rows | None, held: Rows | None
) -> Problem:
    """A worker's copy has `train`; the copy for the metrics has only `held`, or neither."""
    if settings.name != schema.problem:
        raise InputError(f"the schema is for {schema.problem}, not {settings.name}")
    return _PROBLEMS[schema.problem](settings, schema, train, held)
