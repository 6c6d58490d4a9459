"""What the owner of a site has decided: its policy, and where its records go."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd.common import InputError
from byzmd.common.brief import Brief
from byzmd.common.files import check_writable
from byzmd.common.privacy.accounting import library
from byzmd.common.problems import Source
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.budget import Budget
from byzmd.worker.site.ledger import Ledger, find_copies, is_writable
from byzmd.worker.site.marks import file_marks, mark, row_marks
from byzmd.worker.site.policy import Policy

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable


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
