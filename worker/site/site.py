"""The site's own side of a worker: what it allows, and the account of what it has given away."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.brief import Brief
from byzmd.common.errors import InputError
from byzmd.common.files.atomic import check_writable
from byzmd.common.names import listed, printable
from byzmd.common.tables.names import key
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.consent import Consent
from byzmd.worker.site.policy import Policy, Refusal
from byzmd.worker.site.soundness import check_soundness

if TYPE_CHECKING:
    from byzmd.common.tables.schema import Schema
    from byzmd.worker.site.budget import Budget
    from byzmd.worker.site.ledger import Ledger

MOST_COLUMNS_LOGGED = 40


class Site:
    """With `stay` it serves run after run. Without a `ledger`, a budget lasts for this process."""

    def __init__(
        self,
        audit: Audit,
        policy: Policy | None = None,
        ledger: Path | None = None,
        out: Path | None = None,
        stay: bool = False,
    ) -> None:
        self.audit, self.policy, self.out, self.stay = audit, policy or Policy(), out, stay
        self._ledger_path = ledger
        self._ledger: Ledger | None = None
        self._consent: Consent | None = None
        self._finished: str | None = None
        self._reports: Counter[bool] = Counter()
        """This run's measurements, under True, and its gradients."""

    def check(self) -> None:
        """Mistakes show now, and not when the master has at last come up."""
        if self.audit.path:
            check_writable(self.audit.path.parent, "--audit")
        if self.policy.ceiling:
            from byzmd.common.privacy.accounting import library

            library()
            self._open_ledger()

    def agree(
        self, brief: Brief, seed: int | None, schema: "Schema | None", reads_table: bool
    ) -> tuple[Brief, bool]:
        """The job under this site's own ceiling, and whether its run is new. Or a Refusal."""
        columns = frozenset(key(column.name) for column in schema.columns) if schema else None
        old, asked = self._consent, Consent.of(brief, seed, columns)
        difference = old.difference(asked) if old else None
        ceiling = self.policy.ceiling
        own = replace(brief, privacy=brief.privacy.within(ceiling) if brief.privacy else ceiling)
        with self._noting_refusal(brief.problem.target):
            if difference and not self.stay:
                raise Refusal(
                    f"it has joined one run, and this is another: {difference}. Its owner can "
                    "start it again, or with --stay"
                )
            if brief.privacy and not brief.run:
                raise Refusal("it has a privacy budget, and names no run to keep that for")
            check_soundness(own, schema, reads_table)
            self.policy.check(brief, schema)
        self._consent = old.after(asked) if old and not difference else asked
        is_new = old is None or difference is not None or old.run != self._consent.run
        if is_new:
            self._reports.clear()
        return own, is_new

    @contextlib.contextmanager
    def _noting_refusal(self, target: str) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.audit.tell("refused", str(refusal), target=target)
            raise

    def begin_report(self, measures: bool) -> None:
        """Bind the site to this run, and count a gradient or a measurement. Or a Refusal."""
        assert self._consent is not None
        if not self._consent.trained:
            self._consent = replace(self._consent, trained=True)
        if self.policy.max_rounds is not None:
            with self._noting_refusal(self._consent.problem.target):
                self.policy.check_reports(self._reports[measures] + 1)
            self._reports[measures] += 1

    def charge_summary(self, brief: Brief, rows: int) -> float:
        assert self._consent is not None
        self._consent = replace(self._consent, charged=True)
        return self.budget(brief, rows).charge_summary()

    def wants_model(self, brief: Brief) -> bool:
        """To keep, to record its hash, or to measure it on rows that the master never hears of."""
        return bool(self.out or self.audit.path or (brief.privacy and brief.schema))

    def budget(self, brief: Brief, rows: int) -> "Budget":
        from byzmd.worker.site.budget import Budget

        return Budget(self._open_ledger(), self.policy.ceiling, self.run_name, brief, rows)

    def _open_ledger(self) -> "Ledger":
        from byzmd.worker.site.ledger import Ledger

        self._ledger = self._ledger or Ledger(self._ledger_path)
        return self._ledger

    @property
    def run_name(self) -> str:
        """A master of the first release names no run, and has only the seed to tell it by."""
        assert self._consent is not None
        return self._consent.run or f"{self._consent.seed or 0:016x}"

    def model_folder(self) -> Path | None:
        return self.out / self.run_name if self.out and self.stay else self.out

    def note_job(self, brief: Brief, schema: "Schema | None") -> None:
        settings = brief.problem
        if self.policy.names_columns and schema is None:
            raise InputError(
                "--target, --ignore and a policy's columns are for the table problems: "
                "a problem of your own chooses its data itself",
                shareable="its policy is about a table, and this job has none",
            )
        columns = [column.name for column in schema.columns] if schema else []
        parts = [
            f"problem {printable(settings.name, 40) or 'from --problem'}",
            *([f"target {printable(settings.target)}"] if settings.target else []),
            *([f"columns {printable(listed(columns, MOST_COLUMNS_LOGGED), 9999)}"] * bool(columns)),
            f"{brief.rounds:,} rounds",
            f"privacy {brief.privacy}" if brief.privacy else "no differential privacy",
        ]
        privacy = brief.privacy and vars(brief.privacy)
        self.audit.tell(
            "job",
            f"the job of run {self.run_name}: {'; '.join(parts)}",
            run=self.run_name,
            problem=settings.name,
            target=settings.target,
            columns=columns,
            rounds=brief.rounds,
            privacy=privacy,
        )

    def note_answer(self, answer: dict[str, Any], private: bool) -> None:
        numbers = sum(one is not None for one in answer.get("numbers", ()))
        digests = sum(map(len, answer.get("texts", ())))
        how = "with noise, charged to its budget" if private else "and signs of faults in columns"
        if "kinds" in answer:
            what = f"the names and kinds of {len(answer['kinds'])} columns"
        elif "spellings" in answer:
            what = f"{sum(map(len, answer['spellings'].values()))} classes and categories in words"
        else:
            what = (
                f"its number of rows; the centre and spread of {numbers} columns, and hashes of "
                f"{digests} classes and categories, {how}"
            )
        self.audit.tell("disclosed", f"disclosed {what}", answer=answer)

    def note_ready(self, ready: pb.Ready, private: bool) -> None:
        what = [
            *([f"that it trains on {ready.rows:,} rows"] * bool(ready.rows)),
            *(["a checksum of them"] * bool(ready.rows_checksum)),
            "private gradients" if private else "gradients, from which rows can be reconstructed",
            *(["metrics on held-out rows"] * ready.has_metrics),
            *(["buffers"] * bool(ready.buffers)),
            *(["constraint values"] * bool(ready.constraints)),
        ]
        self.audit.tell("disclosed", f"discloses {'; '.join(what)}", rows=ready.rows)

    def note_join(self, address: str) -> None:
        if self._finished != self.run_name:
            self.audit.tell("joined", f"joined the master at {address}", run=self.run_name)

    def note_finish(self, rounds: int, folder: Path | None, fields: dict[str, Any]) -> None:
        if self._finished == self.run_name:  # Its master still hands out the model.
            return
        self._finished, parts = self.run_name, [f"the run has finished after {rounds:,} rounds"]
        if "epsilon" in fields:
            spent = fields["epsilon"], fields["epsilon_in_all"]
            parts.append("it cost ε = {:.3g}, and all runs on this data {:.3g}".format(*spent))
        if metrics := fields.get("metrics"):
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            parts.append(f"on this site's held-out rows, {figures}")
        parts += [f"the model is in {folder}"] * bool(folder)
        self.audit.tell("finished", "; ".join(parts), run=self.run_name, rounds=rounds, **fields)
