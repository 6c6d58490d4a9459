"""What the owner of a site has decided: its policy, and where its records go."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd.common.brief import Brief
from byzmd.common.files.atomic import check_writable
from byzmd.common.privacy.accounting import library
from byzmd.common.problems import Source
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.budget import Budget
from byzmd.worker.site.ledger import Ledger
from byzmd.worker.site.policy import DEALT, Policy

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable


@dataclass
class Site:
    audit: Audit
    policy: Policy = field(default_factory=Policy)
    ledger: Path | None = None
    """Without one, a budget lasts for this process."""
    out: Path | None = None
    stay: bool = False
    """It serves run after run."""

    def check(self) -> None:
        """Mistakes show now, and not when the master has at last come up."""
        if self.audit.path:
            check_writable(self.audit.path.parent, "--audit")
        if self.policy.ceiling:
            library()
            self._ledger  # noqa: B018

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.ledger)

    def budget(self, brief: Brief, rows: int) -> Budget:
        return Budget(self._ledger, self.policy.ceiling, brief, rows)

    def read_table(self, source: Source, brief: Brief) -> "LocalTable":
        """Only the columns that the policy allows are there at all."""
        from byzmd.common.tables.local import LocalTable
        from byzmd.common.tables.reading.read import read_table

        policy, settings = self.policy, brief.problem
        assert source.data is not None
        is_guarded = brief.privacy is not None or policy not in (Policy(), DEALT)
        names = policy.header_names if is_guarded else [settings.target or "date"]
        table = read_table(source.data, names, source.encoding)
        policy.check_spelling(table.names)
        return LocalTable(table.only(lambda n: policy.allows_column(n, settings.target)), settings)

    def wants_model(self, brief: Brief) -> bool:
        """To keep, to record its hash, or to measure it on rows that the master never hears of."""
        return bool(self.out or self.audit.path or (brief.privacy and brief.schema))

    def model_folder(self, run: str) -> Path | None:
        return self.out / run if self.out and self.stay else self.out
