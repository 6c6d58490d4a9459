"""Requests that no honest master makes, and that would get round a policy or a privacy budget."""

from typing import TYPE_CHECKING

from byzmd.common.brief import TABLE_PROBLEMS, Brief
from byzmd.common.errors import Refusal
from byzmd.common.tables.names import key

if TYPE_CHECKING:
    from byzmd.common.tables.schema import Schema


def check_soundness(brief: Brief, schema: "Schema | None", reads_table: bool) -> None:
    """A Refusal before any row is read. `brief` has the privacy that the site would train under."""
    settings = brief.problem
    if reads_table and settings.name not in TABLE_PROBLEMS:
        raise Refusal("it asks for a table, and its problem has none")
    if schema:
        target = schema.target.name if schema.target else ""
        if (schema.problem, key(target)) != (settings.name, key(settings.target)):
            raise Refusal("its schema is for another problem or target than its settings")
    if brief.privacy and settings.name == "portfolio":
        raise Refusal("privacy does not cover a portfolio, where a price is part of two returns")
    if brief.privacy and settings.constraints:
        raise Refusal("privacy does not cover the values of constraints")
    if brief.privacy and settings.balanced:
        raise Refusal("privacy does not cover --class-weight")
