"""Filling in a schema from a table that this process may read in full."""

import logging

from byzmd.common.tables.checks.findings import left_out_complaint
from byzmd.common.tables.limits import MAX_CATEGORIES
from byzmd.common.tables.names import listing, quote
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import survey
from byzmd.common.tables.schema.draft import Draft, Field

log = logging.getLogger("byzmd")


def infer(draft: Draft, table: Table) -> None:
    """Add the table's columns, categories, classes and scaling, where none were declared."""
    if draft.target:
        draft.target.name = table.cells(draft.target.name).name
    chosen = {field.name for field in draft.fields}
    for name, kind in survey.kinds(table, draft.settings).items():
        if draft.is_open(name) and kind in ("id", "date"):
            log.warning("%s: column %s %s", table.source, quote(name), left_out_complaint(kind))
        elif draft.is_open(name) and kind != "empty":
            draft.add(Field(name, is_text=kind == "text"))
    for field in draft.undeclared(is_text=False):
        field.missing = set(codes := survey.codes(table, field.name))
        field.scaling = survey.center_and_spread(survey.measurements(table, field.name, codes))
    for field in draft.undeclared(is_text=True):
        if field is draft.target:
            survey.check_classes(table, field.name)
            field.values = survey.classes(table, field.name, least=1)
            if scarce := set(field.values) - set(survey.common_values(table, field.name)):
                log.warning(
                    "%s, column %s: are %s misspelled? Each is a class of fewer than %d rows",
                    table.source, quote(field.name), listing(sorted(scarce)), survey.RARE,
                )  # fmt: skip
        elif field.name in chosen or not survey.is_identifier(table, field.name):
            field.values = survey.common_values(table, field.name)[:MAX_CATEGORIES]
            rare = len(table.labels(field.name).names) - len(field.values)
            if rare and field.values:
                log.info(
                    "%s, column %s: values too rare to be categories: %d; --schema can list them",
                    table.source, quote(field.name), rare,
                )  # fmt: skip
