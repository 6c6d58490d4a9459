"""What a site says about its columns: no row, no rare text and no single measurement."""

from typing import Any

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.checks import symptoms
from byzmd.common.tables.names import key
from byzmd.common.tables.questions import digest, digests_per_column
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import survey


def summarize(
    table: Table, settings: ProblemSettings, numbers: list[str], texts: list[str], salt: str
) -> dict[str, Any]:
    """The answer to `summaries` in questions.py."""
    scalings: list[tuple[float, float] | None] = []
    varieties: list[symptoms.Variety] = []
    codes, identifiers = {}, []
    for name in numbers:
        is_there = _may_describe(table, settings, name)
        if not is_there or _holds_words(table, name):
            scalings.append(None)
            varieties.append("words" if is_there else "absent")
            continue
        cells = table.numbers(name)
        values, counts = symptoms.tally(cells)
        # The mean and the spread of two values would give both away.
        scalings.append(survey.center_and_spread(cells) if counts.sum() >= survey.RARE else None)
        varieties.append(symptoms.variety(counts))
        if (code := symptoms.missing_code(values, counts)) is not None:
            codes[name] = code
        if key(name) != key(settings.target) and symptoms.looks_like_id(name, values, counts):
            identifiers.append(name)
    for name in texts:
        is_there = _may_describe(table, settings, name)
        varieties.append(symptoms.variety(table.labels(name).counts) if is_there else "absent")
    most = digests_per_column(len(texts))
    return {
        "numbers": scalings,
        "texts": [
            [digest(salt, text) for text in shared_values(table, settings, name, 1)[:most]]
            for name in texts
        ],
        "rows": len(table),
        "varieties": varieties,
        "codes": codes,
        "identifiers": identifiers,
    }


def shared_values(table: Table, settings: ProblemSettings, name: str, least: int) -> list[str]:
    """The values in at least `least` rows; none of an ignored column, or of one such as names."""
    if not _may_describe(table, settings, name):
        return []
    if key(name) != key(settings.target) and survey.is_identifier(table, name):
        return []
    return survey.common_values(table, name, least)


def _may_describe(table: Table, settings: ProblemSettings, name: str) -> bool:
    """A column that this file lacks is an error only if it ends up in the schema."""
    return name in table and key(name) not in map(key, settings.ignore)


def _holds_words(table: Table, name: str) -> bool:
    """One word among numbers is an error that names its line, which only this site may see."""
    try:
        table.numbers(name)
    except InputError:
        if table.kind(name) == "text":
            return True
        raise
    return False
