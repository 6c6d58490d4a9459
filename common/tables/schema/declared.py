"""The file of `--schema`: what the user declares in advance."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

from byzmd.common import InputError, Record, specs, typed
from byzmd.common.files.typed import parse_toml, read_typed
from byzmd.common.job import Job
from byzmd.common.tables.names import key, label_key, listing, quote
from byzmd.common.tables.schema import QUOTES, Column, Schema

_KEYS = ("classes", "columns", "quotes", "references")


@dataclass
class Declared:
    is_text: dict[str, bool] = field(default_factory=dict)
    """By the name of each column that is to be used."""
    columns: dict[str, Column] = field(default_factory=dict)
    """By `key`, those whose categories or scaling are given too."""
    quotes: str | None = None
    references: dict[str, str] = field(default_factory=dict)

    def with_references(self, columns: list[Column]) -> list[Column]:
        named = {key(column.name): column for column in columns}
        for name, value in self.references.items():
            column, where = named.get(key(name)), f"the schema's reference for {quote(name)}"
            if column is None or column.categories is None:
                raise InputError(f"{where} needs a column of categories of that name")
            found = {label_key(one): one for one in column.categories}.get(label_key(value))
            if found is None:
                raise InputError(f"{where} is {quote(value)}; it has {listing(column.categories)}")
            named[key(name)] = replace(column, reference=found)
        return list(named.values())


def read_declared(job: Job) -> Declared | Schema:
    """A run's schema.json settles everything; any other file, only what it lists."""
    if (path := job.schema_file) is None:
        return Declared()
    text = read_typed(path)
    is_json = text.lstrip().startswith("{")
    settings = {} if is_json else parse_toml(path, text)
    try:
        if is_json and "version" in (settings := json.loads(text)):
            return fit_schema(Schema.from_json(text), job)
        return _declared(settings, job)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def fit_schema(schema: Schema, job: Job) -> Schema:
    """An earlier run's schema, if it is for this job's problem and target."""
    target = schema.target.name if schema.target else ""
    if schema.problem != job.problem or (target and key(target) != key(job.target or "")):
        flags = f"--problem {schema.problem}" + (f" --target {quote(target)}" if target else "")
        raise InputError(f"the earlier run's schema is for {flags}")
    return Schema(schema.problem, schema.columns, schema.target, schema.quotes)


def _declared(settings: Record, job: Job) -> Declared:
    for name in settings.keys() - _KEYS:
        raise specs.unknown("key", name, _KEYS)
    if (quotes := settings.get("quotes")) not in (None, *QUOTES):
        raise specs.unknown("quotes", str(quotes), QUOTES)
    for name, line in ("references", "COLUMN = CATEGORY"), ("columns", "NAME = KIND"):
        if not isinstance(settings.setdefault(name, {}), dict):
            raise InputError(f"{name} is a table: write [{name}], then {line} on each line")
    if "classes" in settings:
        if not job.has_classes or not isinstance(settings["classes"], list):
            raise InputError('classes is a list, such as ["no", "yes"], for --problem logistic')
        settings["columns"][job.target] = settings["classes"]
    references = {name: str(value) for name, value in settings["references"].items()}
    declared = Declared(quotes=quotes, references=references)
    for name, value in settings["columns"].items():
        if (kind := key(str(value))) not in ("number", "category"):
            declared.columns[key(name)] = _column(name, value)
        is_text = declared.is_text[name] = kind == "category" or isinstance(value, list)
        if key(name) == key(job.target or "") and is_text != job.has_classes:
            raise InputError(f"{quote(name)} is no target for {job.problem}")
    return declared


def _column(name: str, value: Any) -> Column:
    match value:
        case [*values] if all(isinstance(item, str | int | float) for item in values):
            return Column(name, tuple(map(str, values)))
        case {"center": _, "scale": _, **rest} if rest.keys() <= {"missing"}:
            with suppress(TypeError, OverflowError):
                return cast(Column, typed({"name": name, **value}, Column))
    raise InputError(
        f'column {quote(name)} is "number", "category", a list of its categories, '
        "or {center = X, scale = Y}, which can add missing = [CODE]"
    )
