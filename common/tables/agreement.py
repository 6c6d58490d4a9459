"""How a lone master and its workers reach one schema, though a minority lies."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from typing import TypeAlias, TypeVar

from byzmd.common.errors import InputError, RunError
from byzmd.common.job import Job
from byzmd.common.seeds import sub_seed
from byzmd.common.tables import answers, votes
from byzmd.common.tables.constraints import parse_constraints
from byzmd.common.tables.deal import test_rows
from byzmd.common.tables.declared import read_declared
from byzmd.common.tables.draft import Draft, Field
from byzmd.common.tables.findings import Finding
from byzmd.common.tables.infer import infer
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.questions import digest, digests_per_column, question
from byzmd.common.tables.read import read_table
from byzmd.common.tables.schema import Schema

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
    if isinstance(draft, Schema):
        return draft
    if job.test_data:
        table = read_table(job.test_data, [job.target or "date"], job.encoding)
        infer(draft, table)
    else:
        columns = yield from _ask(answers.Columns, tolerance, question("columns"))
        _add_columns(draft, columns, tolerance)
    numbers, texts = draft.undeclared(is_text=False), draft.undeclared(is_text=True)
    if numbers or texts:
        salt = f"{sub_seed(job.seed, 'salt'):x}"
        asked = question("summaries", numbers=_names(numbers), texts=_names(texts), salt=salt)
        summaries = yield from _ask(answers.Summaries, tolerance, asked)
        _add_scaling(numbers, summaries, tolerance)
        yield from _add_values(texts, summaries, tolerance, salt)
    schema = draft.finish("the workers' tables")
    _check_capped_classes(job, schema)
    return schema


def _check_capped_classes(job: Job, schema: Schema) -> None:
    for limit in parse_constraints(job.problem_settings()):
        on_class = schema.classes and key(limit.column or "") == key(job.target or "")
        if on_class and key(limit.value) not in map(key, schema.classes):
            raise InputError(
                f"--constraint {limit.text}: the classes are {listing(schema.classes)}"
            )


def _ask(kind: type[answers.A], tolerance: int, text: str) -> Asking[list[answers.A]]:
    valid = answers.valid(kind, (yield text))
    if len(valid) <= tolerance:
        raise RunError(
            f"{len(valid)} workers described their tables, and {tolerance} may lie, so there is "
            "no schema to trust; the workers' own logs say what is wrong with their files"
        )
    return valid


def _names(fields: list[Field]) -> list[str]:
    return [field.name for field in fields]


def _add_columns(draft: Draft, replies: list[answers.Columns], tolerance: int) -> None:
    """A column needs a majority as well, since a worker that lacks it cannot train."""
    claims = defaultdict(list)
    for reply in replies:
        own = {key(name): (name, kind, at) for at, (name, kind) in enumerate(reply.kinds.items())}
        for column, claim in own.items():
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


def _add_scaling(fields: list[Field], replies: list[answers.Summaries], tolerance: int) -> None:
    claims = [reply.numbers for reply in replies if len(reply.numbers) == len(fields)]
    for index, field in enumerate(fields):
        given = (claim for own in claims if (claim := own[index]))
        field.scaling = votes.scaling(given, tolerance) or field.scaling
    if flat := [field.name for field in fields if not field.scaling]:
        log.warning(
            "left out %s: varying at no more than %d workers; to use such a column declare "
            "NAME = {center = X, scale = Y} under [columns] in --schema",
            listing(flat), tolerance,
        )  # fmt: skip


def _add_values(
    fields: list[Field], replies: list[answers.Summaries], tolerance: int, salt: str
) -> Asking[None]:
    """Count the workers behind each digest, and ask for the text only where there are enough."""
    most = digests_per_column(len(fields))
    claims = [reply.texts for reply in replies if len(reply.texts) == len(fields)]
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
        spelled = answers.valid(answers.Spellings, (yield asked))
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
