"""How a master and its sites reach one schema, though a minority lies."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from byzmd.common import InputError, PeerError, RunError, sub_seed
from byzmd.common.job import Job
from byzmd.common.queries.columns import ColumnKinds
from byzmd.common.queries.spellings import Spellings
from byzmd.common.queries.summaries import Summaries
from byzmd.common.tables import votes
from byzmd.common.tables.checks.findings import Finding, left_out_complaint
from byzmd.common.tables.limits import MAX_CATEGORIES
from byzmd.common.tables.local import LocalTable
from byzmd.common.tables.names import digest, in_order, key, label_key, listing, quote
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Column, Schema, survey
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import Declared, read_declared
from byzmd.master.protocol.members import LateCheck
from byzmd.master.studies.base import Study, T, ask
from byzmd.master.studies.comparison import compare, without_respellings

SITES = "the workers' tables"
OWN_CLASSES, OWN_CATEGORIES = 10, 50
"""What one site can add to the classes, or to a column's categories, where no more sites hold a
value than may lie. Each makes the model larger for everybody."""
CENSORED = ("0", "false", "no", "n", "alive", "living", "survived", "censored", "1")
"""The last is for 1 and 2, as R's survival package has them."""


def find_columns(
    job: Job, declared: Declared, findings: list[Finding], test: LocalTable | None = None
) -> Study[dict[str, bool]]:
    """Whether each column to use holds text, the target first. A `test` table alone settles it."""
    if test:
        kinds: Mapping[str, str] = {n: kind for n, kind in test.kinds.items() if kind != "empty"}
    else:
        headers = _enough(job, (yield from ask(ColumnKinds()))).values()
        kinds = ColumnKinds.combine(headers, job.table_tolerance)
        for name in {*job.ignore}.difference(*(header.ignored for header in headers)):
            text = f"--ignore {quote(name)}: no worker has such a column"
            findings.append(Finding(None, name, text))
    is_text = {job.target: job.has_classes} if job.target and job.problem != "portfolio" else {}
    taken = set(map(key, (*job.ignore, *is_text, job.problem_settings().time)))
    is_text |= {name: one for name, one in declared.is_text.items() if key(name) not in taken}
    taken.update(map(key, is_text))
    kinds = {name: kind for name, kind in kinds.items() if key(name) not in taken}
    for name in (name for name in kinds if kinds[name] in ("id", "date")):
        text = f"column {quote(name)} {left_out_complaint(kinds[name])}"
        findings.append(Finding(None, name, text))
    scarce = [name for name in kinds if kinds[name] == "scarce"]
    findings += _left_out(scarce, "most workers have no such column")
    return is_text | {n: kind == "text" for n, kind in kinds.items() if kind in ("number", "text")}


def _enough(job: Job, replies: dict[str, T]) -> dict[str, T]:
    if len(replies) <= job.table_tolerance:
        raise RunError(
            f"{len(replies)} workers described their tables, and {job.table_tolerance} may lie, so "
            "there is no schema to trust; the workers' own logs say what is wrong with their files"
        )
    return replies


def _left_out(names: list[str], why: str) -> list[Finding]:
    return [Finding(None, name, f"left out {listing(names)}: {why}") for name in names[:1]]


def _events(target: Column) -> Column:
    """With the censored class first."""
    classes = target.categories or ()
    known = [name for word in CENSORED for name in classes if key(name) == word]
    if len(classes) != 2 or not (censored := target.reference or next(iter(known), None)):
        raise InputError(
            f"cox needs a --target of two classes, such as 0 and 1, not {listing(classes)}; "
            "[references] in --schema can say which of two means that there was no event"
        )
    return Column(target.name, (censored, *{*classes} - {censored}))


def job_table(job: Job, path: Path) -> Table:
    return read_table(path, [job.target or "date"], job.encoding)


def job_rows(job: Job, schema: Schema, path: Path | None) -> Rows | None:
    """Those of a table at the master, if there is one."""
    return encode(job_table(job, path), schema, job.problem_settings())[0] if path else None


class Agreement:
    def __init__(self, job: Job, source: object = SITES) -> None:
        self._job, self._source, self._tolerance = job, source, job.table_tolerance
        self._salt = f"{sub_seed(job.seed, 'salt'):x}"
        self.findings: list[Finding] = []
        """What was left out, and what looks wrong in a site's table."""
        self.late_check: LateCheck | None = None

    def study(self) -> Study[Schema]:
        """Up to three queries. The job's own faults are raised before the first."""
        job, settings = self._job, self._job.problem_settings()
        parse_constraints(settings)
        if isinstance(declared := read_declared(job), Schema):
            yield from self._summarize({}, [*declared.columns, declared.target])
            return self._checked(declared)
        test = LocalTable(job_table(job, job.test_data), settings) if job.test_data else None
        is_text = yield from find_columns(job, declared, self.findings, test)
        if job.problem == "portfolio":
            return self._portfolio(is_text, declared)
        sought = {name: x for name, x in is_text.items() if key(name) not in declared.columns}
        # Summaries cost the sites privacy, so they are asked only for what nothing else tells.
        unknown = {} if job.privacy and test else sought
        yield from self._summarize(unknown, declared.columns.values())
        found = self._numbers([name for name in sought if not sought[name]], test)
        found |= yield from self._texts([name for name in sought if sought[name]], test)
        columns = [found.get(name) or declared.columns.get(key(name)) for name in is_text]
        return self._checked(self._finish(columns, declared))

    def _summarize(self, sought: dict[str, bool], declared: Iterable[Column | None]) -> Study[None]:
        """The `sought` columns need the replies; the `declared` are asked about to check them."""
        job = self._job
        is_text = sought | {x.name: bool(x.categories) for x in declared if x and not job.privacy}
        numbers, texts = (tuple(n for n in is_text if is_text[n] == kind) for kind in (False, True))
        self._asked = Summaries(numbers=numbers, texts=texts, salt=self._salt)
        replies = (yield from ask(self._asked)) if is_text and job.problem != "portfolio" else {}
        self._replies = _enough(job, replies) if sought else replies

    def _checked(self, schema: Schema) -> Schema:
        asked, replies = self._asked, self._replies
        for column in (x for x in (*schema.texts, schema.target) if x and x.name in asked.texts):
            known = {digest(self._salt, value) for value in column.categories or ()}
            if lost := len(set().union(*asked.holders(replies, column.name).values()) - known):
                text = (
                    f"column {quote(column.name)}: left out {lost:,} of its values, which are too "
                    "rare to be sent, or spelled otherwise than at most sites, or more than one "
                    "site may add; to use them list all values under [columns] in --schema"
                )
                self.findings.append(Finding(None, column.name, text))

        def late_findings(site: str, text: str) -> list[Finding]:
            try:
                found = compare(asked, {**replies, site: asked.read(text)}, schema, self._tolerance)
            except PeerError as error:
                return [Finding(site, "", f"{site}: table is not checked, since it sent {error}")]
            return [finding for finding in found if finding.site == site]

        if replies and not self._job.privacy:
            self.findings += compare(asked, replies, schema, self._tolerance)
            self.late_check = LateCheck(asked, replies, late_findings)
        return schema

    def _numbers(self, names: list[str], test: LocalTable | None) -> dict[str, Column]:
        asked, replies, columns = self._asked, self._replies, {}
        scalings = asked.scalings(replies, self._job.weighting, self._tolerance) if replies else {}
        for name in names:
            codes = survey.codes(test.own, name) if test else ()
            own = survey.center_and_spread(test.own, name, codes, 1) if test else None
            center, scale = scalings.get(name) or own or (0.0, 0.0)
            missing = {*codes} | asked.missing(replies, name, (center, scale), self._tolerance)
            columns[name] = Column(name, None, center, scale, tuple(sorted(missing - {0})))
        flat = [name for name in names if not columns[name].scale]
        self.findings += _left_out(flat, "no worker has shown it to vary")
        return columns

    def _texts(self, names: list[str], test: LocalTable | None) -> Study[dict[str, Column]]:
        held = {name: self._asked.holders(self._replies, name) for name in names}
        wanted = {name: self._wanted(name, own) for name, own in held.items() if own}
        query = Spellings(wanted=wanted, salt=self._salt)
        spelled, columns = (yield from ask(query)).values() if wanted else (), {}
        for name in names:
            is_target = name == self._job.target
            values = test.values(name, 1 if is_target else survey.RARE) if test else []
            found = values + query.combine(spelled, name)
            if is_target:
                found = without_respellings(found, held[name], self._salt, self._tolerance)
            first: dict[str, str] = {}
            for value in values + found:
                first.setdefault(label_key(value), value)
            if first:
                columns[name] = Column(name, in_order([*first.values()][:MAX_CATEGORIES]))
        why = "no value is common enough to be a category; list them with --schema, or --ignore it"
        self.findings += _left_out([name for name in names if name not in columns], why)
        return columns

    def _wanted(self, name: str, held: Mapping[str, list[str]]) -> tuple[str, ...]:
        """The digests that an honest site must hold, then a few of each site's own."""
        counts = Counter(value for own in held.values() for value in own)
        wanted = [value for value in votes.ranked(counts) if counts[value] > self._tolerance]
        classes = 0 if self._job.time else OWN_CLASSES  # A third would end a cox fit.
        most = classes if name == self._job.target else OWN_CATEGORIES
        for own in held.values():
            wanted += [value for value in own if counts[value] <= self._tolerance][:most]
        return tuple(dict.fromkeys(wanted))[: self._asked.most]

    def _portfolio(self, is_text: dict[str, bool], declared: Declared) -> Schema:
        """Returns are used as they are."""
        texts = [name for name in is_text if is_text[name]]
        self.findings += _left_out(texts, "an asset's column holds numbers")
        assets = tuple(Column(name) for name in is_text if name not in texts)
        if len(assets) < 2:
            raise InputError(f"{self._source}: a portfolio needs two or more columns of assets")
        return Schema("portfolio", assets, quotes=declared.quotes)

    def _finish(self, columns: list[Column | None], declared: Declared) -> Schema:
        job, target, features = self._job, columns[0], [*filter(None, columns[1:])]
        name, source = quote(job.target or ""), (job.privacy and job.test_data) or self._source
        hint = bool(job.privacy) * (
            ". Under --epsilon the noise hides what few rows hold, so small sites need a --schema, "
            "or public rows as --test-data"
        )
        if not any(column.scale for column in features):
            raise InputError(f"{source}: no column is left to predict from{hint}")
        if target is None or len(target.categories or "no") < 2:
            raise InputError(
                f"{source}: found fewer than two classes in column {name}; they can be declared "
                f"with --schema{hint}"
            )
        if not target.scale:
            raise InputError(f"{source}: column {name} does not vary, so cannot be predicted{hint}")
        *features, target = declared.with_references([*features, target])
        schema = Schema(job.problem, tuple(features), _events(target) if job.time else target)
        for limit in parse_constraints(job.problem_settings()):
            on_class = schema.classes and key(limit.column or "") == key(job.target or "")
            if on_class and key(limit.value) not in map(key, schema.classes):
                raise InputError(
                    f"--constraint {limit.text}: the classes are {listing(schema.classes)}"
                )
        return schema
