"""A schema in the making: declarations first, then a table or the workers fill in the rest."""

import logging
from dataclasses import dataclass, replace
from dataclasses import field as default

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_CATEGORIES
from byzmd.common.tables.names import in_order, key, label_key, listing, quote
from byzmd.common.tables.schema import Column, Schema

log = logging.getLogger("byzmd")


@dataclass
class Field:
    """A column whose kind is known."""

    name: str
    is_text: bool
    declared: Column | None = None
    values: list[str] = default(default_factory=list)
    """The categories found so far, the best supported first."""
    scaling: tuple[float, float] | None = None
    missing: set[float] = default(default_factory=set)

    def column(self) -> Column | None:
        if self.declared:
            return self.declared
        if not self.is_text:
            center, scale = self.scaling or (0.0, 0.0)
            return Column(self.name, None, center, scale, tuple(sorted(self.missing - {0})))
        first_spellings = {label_key(value): value for value in reversed(self.values)}
        labels = list(dict.fromkeys(map(label_key, self.values)))[:MAX_CATEGORIES]
        categories = in_order(first_spellings[label] for label in labels)
        return Column(self.name, categories) if categories else None


class Draft:
    def __init__(self, settings: ProblemSettings) -> None:
        self.settings = settings
        self.quotes: str | None = None
        self.references: dict[str, str] = {}
        self.target: Field | None = None
        self.fields: list[Field] = []
        self._taken = set(map(key, settings.ignore))
        if settings.name != "portfolio":
            if key(settings.target) in self._taken:
                raise InputError(f"{quote(settings.target)} is both the --target and in --ignore")
            self.target = Field(settings.target, is_text=settings.name == "logistic")
            self._taken.add(key(settings.target))

    def is_open(self, name: str) -> bool:
        """Whether a column of this name is yet to be added."""
        return key(name) not in self._taken

    def add(self, field: Field) -> None:
        self._taken.add(key(field.name))
        self.fields.append(field)

    def undeclared(self, *, is_text: bool) -> list[Field]:
        """The columns whose categories, or whose scaling, the rows must give."""
        if self.target is None:
            return []  # Returns are used as they are.
        fields = (self.target, *self.fields)
        return [field for field in fields if field.is_text == is_text and not field.declared]

    def finish(self, source: object) -> Schema:
        """The schema; `source` names where the rows came from."""
        if self.target is None:
            return self._portfolio(source)
        columns = {field.name: field.column() for field in self.fields}
        if dropped := [name for name, column in columns.items() if column is None]:
            log.warning(
                "%s: left out %s: no value is common enough to be a category; list its categories "
                "with --schema, or name it with --ignore", source, listing(dropped),
            )  # fmt: skip
        kept = tuple(column for column in columns.values() if column)
        if not any(column.scale for column in kept):
            raise InputError(f"{source}: no column is left to predict from")
        target, name = self.target.column(), quote(self.target.name)
        if target is None or len(target.categories or "no") < 2:
            raise InputError(
                f"{source}: found fewer than two classes in column {name}; "
                "they can be declared with --schema"
            )
        if not target.scale:
            raise InputError(f"{source}: column {name} does not vary, so cannot be predicted")
        *features, target = self._with_references([*kept, target])
        return Schema(self.settings.name, tuple(features), target)

    def _with_references(self, columns: list[Column]) -> list[Column]:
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

    def _portfolio(self, source: object) -> Schema:
        if texts := [field.name for field in self.fields if field.is_text]:
            log.warning("%s: left out %s: an asset's column holds numbers", source, listing(texts))
        assets = tuple(Column(field.name) for field in self.fields if not field.is_text)
        if len(assets) < 2:
            raise InputError(f"{source}: a portfolio needs two or more columns, one for each asset")
        return Schema("portfolio", assets, quotes=self.quotes)
