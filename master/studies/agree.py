"""How a master and its sites reach one schema, though a minority lies."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from byzmd.common.errors import InputError, RunError
from byzmd.common.job import Job
from byzmd.common.queries.columns import ColumnKinds
from byzmd.common.queries.spellings import Spellings
from byzmd.common.queries.summaries import Summaries, Summary
from byzmd.common.seeds import sub_seed
from byzmd.common.tables import votes
from byzmd.common.tables.checks.findings import Finding, left_out_complaint
from byzmd.common.tables.checks.spellings import other_spellings, respellings
from byzmd.common.tables.digests import digest, digests_per_column
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Column, Schema
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import read_declared
from byzmd.common.tables.schema.draft import Draft, Field
from byzmd.common.tables.schema.infer import infer
from byzmd.master.studies.base import Study, ask
from byzmd.master.studies.comparison import compare

OWN_CLASSES, OWN_CATEGORIES = 10, 50
"""What one site can add to the classes, or to a column's categories, where no more sites hold a
value than may lie. Each makes the model larger for everybody."""


class Agreed(NamedTuple):
    schema: Schema
    findings: list[Finding]
    """What was left out, and what looks wrong in a site's table."""


def agree(job: Job, source: object = "the workers' tables") -> Study[Agreed]:
    """Up to three queries. The job's own faults are raised before the first."""
    return _Agreement(job, source).study()


def find_columns(job: Job, findings: list[Finding]) -> Study[dict[str, bool]]:
    """Only the columns, and whether each holds text."""
    agreement, draft = _Agreement(job, None), read_declared(job)
    assert isinstance(draft, Draft), "a run's schema is for a problem"
    yield from agreement._find_columns(draft)
    findings += agreement._findings
    return {field.name: field.is_text for field in draft.fields}


def test_rows(job: Job, schema: Schema) -> Rows | None:
    """The rows of --test-data, if the job has any."""
    if job.test_data is None:
        return None
    table = read_table(job.test_data, [job.target or "date"], job.encoding)
    return encode(table, schema, job.problem_settings(), training=False)[0]


class _Agreement:
    def __init__(self, job: Job, source: object) -> None:
        self._tolerance = job.table_tolerance
        self._job, self._source, self._salt = job, source, f"{sub_seed(job.seed, 'salt'):x}"
        self._findings: list[Finding] = []

    def study(self) -> Study[Agreed]:
        job = self._job
        parse_constraints(job.problem_settings())
        draft = read_declared(job)
        if isinstance(draft, Schema):
            schema = draft
            asked, replies = yield from self._summaries([], [*schema.columns, schema.target])
        else:
            yield from self._find_columns(draft)
            # Summaries cost the sites privacy, so they are asked only for what nothing else tells.
            is_known = job.privacy and job.test_data
            fields = (
                [] if is_known else draft.undeclared(is_text=False) + draft.undeclared(is_text=True)
            )
            declared = [one.declared for one in (*draft.fields, draft.target) if one]
            asked, replies = yield from self._summaries(fields, declared)
            self._add_scalings([one for one in fields if not one.is_text], asked, replies)
            yield from self._add_values([one for one in fields if one.is_text], asked, replies)
            schema = self._finish(draft)
        checks = [] if job.privacy else compare(asked, replies, schema, self._tolerance)
        return Agreed(schema, self._findings + checks)

    def _note(self, column: str, text: str) -> None:
        self._findings.append(Finding(None, column, text))

    def _require_enough(self, replies: int) -> None:
        if replies <= self._tolerance:
            raise RunError(
                f"{replies} workers described their tables, and {self._tolerance} may lie, so "
                "there is no schema to trust; the workers' own logs say what is wrong with "
                "their files"
            )

    def _find_columns(self, draft: Draft) -> Study[None]:
        job = self._job
        if job.test_data:
            return infer(draft, read_table(job.test_data, [job.target or "date"], job.encoding))
        headers = (yield from ask(ColumnKinds())).values()
        self._require_enough(len(headers))
        fields, rest = ColumnKinds.combine(headers, self._tolerance)
        for field in fields:
            if draft.is_open(field.name):
                draft.add(field)
        rest = {name: kind for name, kind in rest.items() if draft.is_open(name)}
        for name in (name for name in rest if rest[name] != "scarce"):
            self._note(name, f"column {quote(name)} {left_out_complaint(rest[name])}")
        if scarce := [name for name in rest if rest[name] == "scarce"]:
            self._note(scarce[0], f"left out {listing(scarce)}: most workers have no such column")
        for name in job.ignore:
            if not any(name in header.ignored for header in headers):
                self._note(name, f"--ignore {quote(name)}: no worker has such a column")
        return None

    def _summaries(
        self, fields: list[Field], declared: list[Column | None]
    ) -> Study[tuple[Summaries, dict[str, Summary]]]:
        """The `fields` need the replies; the `declared` columns are asked about to check them."""
        is_text = {field.name: field.is_text for field in fields}
        if not self._job.privacy:
            is_text |= {column.name: bool(column.categories) for column in declared if column}
        numbers, texts = (tuple(n for n in is_text if is_text[n] == kind) for kind in (False, True))
        query = Summaries(numbers=numbers, texts=texts, salt=self._salt)
        replies = (yield from ask(query)) if is_text and self._job.problem != "portfolio" else {}
        if fields:
            self._require_enough(len(replies))
        return query, replies

    def _add_scalings(
        self, fields: list[Field], asked: Summaries, replies: Mapping[str, Summary]
    ) -> None:
        scalings = asked.scalings(replies, self._job.weighting, self._tolerance) if fields else {}
        for field in fields:
            field.scaling = scalings[field.name] or field.scaling
            field.missing |= asked.missing(
                replies, field.name, field.scaling or (0, 0), self._tolerance
            )
        if flat := [field.name for field in fields if not field.scaling]:
            self._note(flat[0], f"left out {listing(flat)}: no worker has shown it to vary")

    def _add_values(
        self, fields: list[Field], asked: Summaries, replies: Mapping[str, Summary]
    ) -> Study[None]:
        held = {field.name: asked.holders(replies, field.name) for field in fields}
        most = digests_per_column(len(asked.texts))
        wanted = {field.name: self._wanted(field, held[field.name])[:most] for field in fields}
        query = Spellings(
            wanted={name: some for name, some in wanted.items() if some}, salt=self._salt
        )
        spelled = (yield from ask(query)).values() if query.wanted else ()
        for field in fields:
            found = query.combine(spelled, field.name)
            if self._is_target(field):
                found = self._without_respellings(field.values + found, held[field.name])
            field.values += found
            known = {digest(self._salt, value) for value in field.values}
            if lost := len({value for own in held[field.name].values() for value in own} - known):
                self._note(
                    field.name,
                    f"column {quote(field.name)}: left out {lost:,} of its values, which are too "
                    "rare to be sent, or spelled otherwise than at most sites, or more than one "
                    "site may add; to use them list all values under [columns] in --schema",
                )

    def _wanted(self, field: Field, held: Mapping[str, list[str]]) -> tuple[str, ...]:
        """The digests that an honest site must hold, then a few of each site's own."""
        known = {digest(self._salt, value) for value in field.values}
        counts = Counter(value for own in held.values() for value in own if value not in known)
        wanted = [value for value in votes.ranked(counts) if counts[value] > self._tolerance]
        most = OWN_CLASSES if self._is_target(field) else OWN_CATEGORIES
        for own in held.values():
            wanted += [value for value in own if 0 < counts[value] <= self._tolerance][:most]
        return tuple(dict.fromkeys(wanted))

    def _without_respellings(self, found: list[str], held: Mapping[str, list[str]]) -> list[str]:
        """A site that writes `Y` or `1` where the others write `yes` adds no class by that."""
        sets = {site: set(own) for site, own in held.items()}
        counts = Counter(value for own in sets.values() for value in own)
        scarce = {value for value, count in counts.items() if count <= self._tolerance}
        respelled = set()
        for site, lacks in other_spellings(sets, found, self._salt, self._tolerance, True):
            guesses = {digest(self._salt, one) for text in lacks for one in respellings(text)}
            is_another_list = 2 <= len(sets[site]) <= len(lacks) and sets[site] <= scarce
            respelled |= sets[site] if is_another_list else sets[site] & guesses & scarce
        return [text for text in found if digest(self._salt, text) not in respelled]

    def _is_target(self, field: Field) -> bool:
        return key(field.name) == key(self._job.target or "")

    def _finish(self, draft: Draft) -> Schema:
        job = self._job
        try:
            schema = draft.finish((job.privacy and job.test_data) or self._source)
        except InputError as error:
            if not job.privacy:
                raise
            raise InputError(
                f"{error}. Under --epsilon the noise hides what few rows hold, so small sites need "
                "a --schema, or public rows as --test-data"
            ) from None
        for limit in parse_constraints(job.problem_settings()):
            on_class = schema.classes and key(limit.column or "") == key(job.target or "")
            if on_class and key(limit.value) not in map(key, schema.classes):
                raise InputError(
                    f"--constraint {limit.text}: the classes are {listing(schema.classes)}"
                )
        return schema
