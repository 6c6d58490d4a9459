"""What the owner of a site has decided: its policy, and where its records go."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd.common import InputError, Refusal
from byzmd.common.brief import DESCRIBE, LOOP_PRIVACY, TABLE_PROBLEMS, Brief, ProblemSettings
from byzmd.common.files import check_writable
from byzmd.common.privacy.accounting import library
from byzmd.common.problems import Source
from byzmd.common.tables.names import key, quote
from byzmd.common.tables.schema import Schema
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.budget import Budget
from byzmd.worker.site.ledger import Ledger, file_marks, find_copies, is_writable, mark, row_marks
from byzmd.worker.site.policy import Policy

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable


@dataclass
class Consent:
    """What must stay the same. Before the setup there are no `seed` and no schema yet."""

    brief: Brief
    seed: int | None
    charged: bool = False
    trained: bool = False
    """Until the run has cost some privacy or had a gradient, a master that is started again with
    the same purpose is no other run."""

    def difference(self, brief: Brief, seed: int | None) -> str | None:
        """How that job is another run; None if it is this one."""
        was, now = self.brief.problem, brief.problem
        if (was.name, was.target, was.time) != (now.name, now.target, now.time):
            return f"it trains {_purpose(now)}, not {_purpose(was)}"
        if not set(was.ignore) <= set(now.ignore):
            return "it uses columns that the first one left out"
        if self.brief.privacy != brief.privacy:
            return "its privacy settings differ"
        renamed = (self.charged or self.trained) and self.brief.run != brief.run
        if renamed or (self.trained and seed not in (None, self.seed)):
            return "it is a new one, and no --resume of the first"
        if self.trained and (was != now or brief.schema not in (None, self.brief.schema)):
            return "its settings or columns differ"
        return None


def check_soundness(brief: Brief, schema: Schema | None, reads_table: bool) -> None:
    """Refuse what no honest master asks. `brief` has the privacy that the site trains under."""
    settings = brief.problem
    if reads_table and settings.name not in (*TABLE_PROBLEMS, DESCRIBE):
        raise Refusal("it asks for a table, and its problem has none")
    if schema:
        target = schema.target.name if schema.target else ""
        if (schema.problem, key(target)) != (settings.name, key(settings.target)):
            raise Refusal("its schema is for another problem or target than its settings")
    if brief.privacy and brief.is_loop:
        raise Refusal(LOOP_PRIVACY)
    if brief.privacy and settings.name == "portfolio":
        raise Refusal("privacy does not cover a portfolio, where a price is part of two returns")
    if brief.privacy and settings.constraints:
        raise Refusal("privacy does not cover the values of constraints")
    if brief.privacy and (settings.balanced or settings.name == "cox"):
        raise Refusal("privacy covers neither --class-weight nor cox")


def _purpose(problem: ProblemSettings) -> str:
    name = quote(problem.name) if problem.name else "a problem of its own"
    target = f" on the target {quote(problem.target)}" * bool(problem.target)
    return name + target + f" over the time {quote(problem.time)}" * bool(problem.time)


@dataclass
class Site:
    audit: Audit
    policy: Policy = field(default_factory=Policy)
    ledger: Path | None = None
    out: Path | None = None
    stay: bool = False
    """It serves run after run."""
    data: Path | None = None
    name: str | None = None
    """The ledger is found by the `data`, or else by this. With no way to find it, it is lost."""
    _row_marks: tuple[str, ...] = ()

    def check(self) -> None:
        """Mistakes show now, and not when the master has at last come up."""
        if path := self.audit.path:
            check_writable(path.parent, "--audit")
            if path.is_file() and path.read_bytes()[:9] not in (b"", b'{"format"'):
                raise InputError(f"--audit {path} holds something else; choose another name")
        if self.policy.ceiling:
            library()
            if not self._open_ledger().place:
                raise InputError(
                    "a ceiling on ε has nowhere lasting to be kept: give --ledger FILE. A worker "
                    "needs that if it has neither --data nor a name, or cannot write to its folders"
                )

    def _open_ledger(self) -> Ledger:
        marks = file_marks(self.data) if self.data else (mark(self.name),) * bool(self.name)
        own = self.ledger
        if marks and not own:
            beside = Path(f"{self.data.resolve() if self.data else self.name}.ledger")
            own = beside if beside.exists() or (self.data and is_writable(beside.parent)) else None
        marks += self._row_marks
        return Ledger(find_copies(own, marks), marks)

    def budget(self, brief: Brief, rows: int) -> Budget:
        return Budget(self._open_ledger(), self.policy.ceiling, brief, rows)

    def read_table(self, source: Source, brief: Brief) -> "LocalTable":
        """Only the columns that the policy allows are there at all."""
        from byzmd.common.tables.local import LocalTable
        from byzmd.common.tables.reading.read import read_table

        policy, settings = self.policy, brief.problem
        assert source.data is not None
        # Under privacy or a policy, the master's target must not choose among a workbook's sheets.
        owned = policy.target or policy.columns or policy.ignore
        names = owned if owned or brief.privacy else [settings.target or "date"]
        table = read_table(source.data, names, source.encoding, row_wise=bool(brief.privacy))
        table = table if source.hand is None else table.part(source.hand)
        self._row_marks = row_marks(table) if brief.privacy and self.data else ()
        policy.check_spelling(table.names)
        return LocalTable(table.only(lambda n: policy.allows_column(n, settings.target)), settings)
