"""The file of `--schema`: what the user declares in advance."""

import json
from typing import Any

from byzmd.common import specs
from byzmd.common.errors import InputError
from byzmd.common.files.typed import parse_toml, read_typed
from byzmd.common.job import Job
from byzmd.common.tables.names import key, quote
from byzmd.common.tables.schema import QUOTES, Column, Schema
from byzmd.common.tables.schema.draft import Draft, Field

_KEYS = ("classes", "columns", "quotes", "references")


def read_declared(job: Job) -> Draft | Schema:
    """A run's schema.json settles everything; any other file, only what it lists."""
    draft = Draft(job.problem_settings())
    path = job.schema_file
    if path is None:
        return draft
    text = read_typed(path)
    is_json = text.lstrip().startswith("{")
    declared = {} if is_json else parse_toml(path, text)
    try:
        if is_json:
            declared = json.loads(text)
            if "version" in declared:
                return fit_schema(Schema.from_json(text), job)
        _declare(draft, declared)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return draft


def fit_schema(schema: Schema, job: Job) -> Schema:
    """An earlier run's schema, if it is for this job's problem and target."""
    target = schema.target.name if schema.target else ""
    if schema.problem != job.problem or (target and key(target) != key(job.target or "")):
        flags = f"--problem {schema.problem}" + (f" --target {quote(target)}" if target else "")
        raise InputError(f"the earlier run's schema is for {flags}")
    return Schema(schema.problem, schema.columns, schema.target, schema.quotes)


def _declare(draft: Draft, declared: dict[str, Any]) -> None:
    for name in declared.keys() - _KEYS:
        raise specs.unknown("key", name, _KEYS)
    draft.quotes = declared.get("quotes")
    if draft.quotes not in (None, *QUOTES):
        raise specs.unknown("quotes", str(draft.quotes), QUOTES)
    references = declared.get("references", {})
    if not isinstance(references, dict):
        raise InputError("references is a table: write [references], then COLUMN = CATEGORY")
    draft.references = {name: str(value) for name, value in references.items()}
    columns = declared.get("columns", {})
    if not isinstance(columns, dict):
        raise InputError("columns is a table: write [columns], then NAME = KIND on each line")
    fields = [_field(name, value) for name, value in columns.items()]
    if "classes" in declared:
        if draft.settings.name != "logistic" or not isinstance(declared["classes"], list):
            raise InputError('classes is a list, such as ["no", "yes"], for --problem logistic')
        fields.append(_field(draft.settings.target, declared["classes"]))
    for field in fields:
        if draft.target and key(field.name) == key(draft.target.name):
            if field.is_text != draft.target.is_text:
                raise InputError(f"{quote(field.name)} is no target for {draft.settings.name}")
            draft.target = field
        elif draft.is_open(field.name):
            draft.add(field)


def _field(name: str, value: object) -> Field:
    match key(value) if isinstance(value, str) else value:
        case "number":
            return Field(name, is_text=False)
        case "category":
            return Field(name, is_text=True)
        case [*values] if all(isinstance(item, str | int | float) for item in values):
            return Field(name, True, Column(name, tuple(map(str, values))))
        case {"center": center, "scale": scale, "missing": [*codes], **rest} if not rest:
            return Field(name, False, Column(name, None, center, scale, tuple(codes)))
        case {"center": center, "scale": scale, **rest} if not rest:
            return Field(name, False, Column(name, None, center, scale))
    raise InputError(
        f'column {quote(name)} is "number", "category", a list of its categories, '
        "or {center = X, scale = Y}, which can add missing = [CODE]"
    )
