"""How a lone master and its workers reach one schema, though a minority lies."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from typing import TypeAlias, TypeVar

import numpy as np

from byzmd.common.errors import InputError, RunError
from byzmd.common.job import Job
from byzmd.common.job.weighting import EQUAL, site_weights
from byzmd.common.seeds import sub_seed
from byzmd.common.tables import answers, votes
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.comparison import Poll, compare
from byzmd.common.tables.deal import test_rows
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.questions import digest, digests_per_column, question
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.schema import Column, Schema
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import read_declared
from byzmd.common.tables.schema.draft import Draft, Field
from byzmd.common.tables.schema.infer import infer
from byzmd.common.tables.schema.survey import is_nameless

__all__ = ["agree", "test_rows"]

log = logging.getLogger("byzmd")

T = TypeVar("T")
Asking: TypeAlias = Generator[str, Mapping[str, str], T]
"""Yields questions, is sent the workers' answers by name, and returns a T."""


def agree(job: Job, tolerance: int, findings: list[Finding] | None = None) -> Asking[Schema]:
    """Up to three questions. The job's own faults are raised before the first.

    What is wrong with a site's table is appended to `findings`.
    """
    parse_constraints(job.problem_settings())
    draft = read_declared(job)
    if job.privacy:
        return (yield from _agree_privately(job, draft, tolerance))
    if isinstance(draft, Schema):
        schema = draft
        declared = [column for column in (*schema.columns, schema.target) if column]
        poll = yield from _poll(job, [], declared, tolerance)
    else:
        yield from _find_columns(job, draft, tolerance)
        numbers, texts = draft.undeclared(is_text=False), draft.undeclared(is_text=True)
        declared = [one.declared for one in (*draft.fields, draft.target) if one and one.declared]
        poll = yield from _poll(job, numbers + texts, declared, tolerance)
        _add_scaling(numbers, poll, job.weighting, tolerance)
        yield from _add_values(texts, poll, tolerance)
        schema = draft.finish("the workers' tables")
        _check_capped_classes(job, schema)
    if findings is not None:
        findings += compare(poll, schema, tolerance)
    return schema


def _agree_privately(job: Job, draft: Draft | Schema, tolerance: int) -> Asking[Schema]:
    """Summaries cost the sites privacy, so they are asked only for what nothing else can tell."""
    if isinstance(draft, Schema):
        return draft
    yield from _find_columns(job, draft, tolerance)
    numbers, texts = draft.undeclared(is_text=False), draft.undeclared(is_text=True)
    if not job.test_data and (numbers or texts):
        poll = yield from _poll(job, numbers + texts, [], tolerance)
        _add_scaling(numbers, poll, job.weighting, tolerance)
        yield from _add_values(texts, poll, tolerance)
    try:
        return draft.finish(job.test_data or "the workers' tables")
    except InputError as error:
        raise InputError(
            f"{error}. Under --epsilon the noise hides what few rows hold, so small sites need a "
            "--schema, or public rows as --test-data"
        ) from None


def _find_columns(job: Job, draft: Draft, tolerance: int) -> Asking[None]:
    if job.test_data:
        infer(draft, read_table(job.test_data, [job.target or "date"], job.encoding))
    else:
        columns = answers.valid(answers.Columns, (yield question("columns")))
        _require_enough(len(columns), tolerance)
        _add_columns(draft, list(columns.values()), tolerance)


def _poll(job: Job, fields: list[Field], declared: list[Column], tolerance: int) -> Asking[Poll]:
    """The `fields` need the answers; the `declared` columns are asked about only to check them."""
    numbers = [field.name for field in fields if not field.is_text]
    numbers += [column.name for column in declared if not column.categories]
    texts = [field.name for field in fields if field.is_text]
    texts += [column.name for column in declared if column.categories]
    salt, replies = f"{sub_seed(job.seed, 'salt'):x}", {}
    if job.problem != "portfolio":
        asked = question("summaries", numbers=numbers, texts=texts, salt=salt)
        replies = answers.valid(answers.Summaries, (yield asked))
    if fields:
        _require_enough(len(replies), tolerance)
    fitting = {
        site: reply
        for site, reply in replies.items()
        if (len(reply.numbers), len(reply.texts)) == (len(numbers), len(texts))
    }
    return Poll(numbers, texts, salt, fitting)


def _check_capped_classes(job: Job, schema: Schema) -> None:
    for limit in parse_constraints(job.problem_settings()):
        on_class = schema.classes and key(limit.column or "") == key(job.target or "")
        if on_class and key(limit.value) not in map(key, schema.classes):
            raise InputError(
                f"--constraint {limit.text}: the classes are {listing(schema.classes)}"
            )


def _require_enough(replies: int, tolerance: int) -> None:
    if replies <= tolerance:
        raise RunError(
            f"{replies} workers described their tables, and {tolerance} may lie, so there is "
            "no schema to trust; the workers' own logs say what is wrong with their files"
        )


def _add_columns(draft: Draft, replies: list[answers.Columns], tolerance: int) -> None:
    """A column needs a majority as well, since a worker that lacks it cannot train."""
    claims = defaultdict(list)
    for reply in replies:
        own = {key(name): (name, kind, at) for at, (name, kind) in enumerate(reply.kinds.items())}
        for column, claim in own.items():
            if not is_nameless(column):  # A worker of an earlier release lists a saved index.
                claims[column].append(claim)
    needed = max(tolerance, len(replies) // 2) + 1
    places = {
        column: statistics.median(at for _, _, at in own)
        for column, own in claims.items()
        if len(own) >= needed and draft.is_open(column)
    }
    for column in sorted(places, key=lambda column: (places[column], column)):
        names, kinds, _ = map(Counter, zip(*claims[column], strict=True))
        # Liars must not make a text column a number: its honest workers would all fail.
        is_number = kinds["number"] > max(tolerance, kinds["text"])
        draft.add(Field(votes.ranked(names)[0], is_text=not is_number))
    if scarce := [own[0][0] for column, own in claims.items() if draft.is_open(column)]:
        log.warning(
            "left out the columns %s: fewer than %d workers have them", listing(scarce), needed
        )
    for name in draft.settings.ignore:
        if not any(name in reply.ignored for reply in replies):
            log.warning("--ignore %s: no worker has such a column", quote(name))


def _add_scaling(fields: list[Field], poll: Poll, weighting: str, tolerance: int) -> None:
    replies = list(poll.replies.values())
    rows = np.array([reply.rows for reply in replies], float)
    weights = site_weights(weighting, list(poll.replies), rows, tolerance)
    for index, field in enumerate(fields):
        claims = {at: claim for at, one in enumerate(replies) if (claim := one.numbers[index])}
        own = None if weighting == EQUAL else weights[list(claims)].tolist()
        field.scaling = votes.scaling(claims.values(), tolerance, own) or field.scaling
    if flat := [field.name for field in fields if not field.scaling]:
        log.warning(
            "left out %s: varying at no more than %d workers; to use such a column declare "
            "NAME = {center = X, scale = Y} under [columns] in --schema",
            listing(flat), tolerance,
        )  # fmt: skip


def _add_values(fields: list[Field], poll: Poll, tolerance: int) -> Asking[None]:
    """Count the workers behind each digest, and ask for the text only where there are enough."""
    most, salt = digests_per_column(len(poll.texts)), poll.salt
    claims = [reply.texts for reply in poll.replies.values()]
    support, wanted = {}, {}
    for index, field in enumerate(fields):
        counts = Counter(value for own in claims for value in set(own[index][:most]))
        for value in field.values:
            del counts[digest(salt, value)]
        support[field.name] = counts
        if accepted := [value for value in votes.ranked(counts) if counts[value] > tolerance]:
            wanted[field.name] = accepted[:most]
    spelled = []
    if wanted:
        asked = question("spellings", wanted=wanted, salt=salt)
        spelled = list(answers.valid(answers.Spellings, (yield asked)).values())
    for field in fields:
        offers = Counter(text for own in spelled for text in set(own.spellings.get(field.name, ())))
        best = {digest(salt, text): text for text in reversed(votes.ranked(offers))}
        found = [best[value] for value in wanted.get(field.name, ()) if value in best]
        field.values += found
        if lost := len(support[field.name]) - len(found):
            log.warning(
                "column %s: left out %d of its values, held by no more than %d workers or too rare "
                "to be sent; to use them list all values under [columns] in --schema",
                quote(field.name), lost, tolerance,
            )  # fmt: skip
