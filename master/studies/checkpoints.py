"""Saving a run between two rounds, and going on from what was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from byzmd.common import Chore, InputError, Record
from byzmd.master.core import Core, Roster
from byzmd.master.holding import Holding
from byzmd.master.metrics.evaluation import Evaluation
from byzmd.master.record.checkpoint import PARTS, Checkpoint, upgraded
from byzmd.master.record.folder import RunFolder

PERIOD, FIRST = 2.0, 0.5
"""Seconds between two checkpoints, and before the first."""


class Noted(Protocol):
    """A part of the run whose state is plain values."""

    def notes(self) -> Record: ...
    def restore(self, notes: Record) -> None: ...


@dataclass
class Checkpoints:
    """A run without a `folder` has none."""

    folder: RunFolder | None
    holding: Holding
    core: Core
    evaluation: Evaluation
    noted: Sequence[Noted]
    chore: Chore = field(default_factory=lambda: Chore(PERIOD, FIRST))

    @property
    def due(self) -> bool:
        """Under privacy after every round, since the sites pay for one that is done again."""
        return self.chore.due or self.core.finished or bool(self.core.job.privacy)

    def save(self, roster: Roster) -> None:
        if self.folder is None:
            return
        with self.chore.doing():
            notes = {"roster": roster.stored(), PARTS: self.holding.save(self.core.done)}
            for part in self.noted:
                notes |= part.notes()
            buffers = {} if (held := self.evaluation.buffers) is None else {"buffers": held}
            arrays = self.core.snapshot() | buffers | self.evaluation.kept
            self.folder.save(Checkpoint(arrays, notes))

    def restore(self) -> None:
        core, folder = self.core, self.folder
        if folder is None or folder.checkpoint is None:
            return
        checkpoint = upgraded(folder.checkpoint, core.job.roster_size)
        weights, parts = checkpoint.arrays["point/weights"], checkpoint.parts
        dim, dtype = parts[-1].stop if parts else weights.size, weights.dtype
        if (dim, dtype) != (core.dim, core.weights.dtype):
            raise InputError(
                f"the problem has changed: the checkpoint holds {dim:,} {dtype} "
                f"weights, and the problem now has {core.dim:,} {core.weights.dtype}"
            )
        self.holding.restore(core, folder.path, checkpoint)
        self.evaluation.load_buffers(checkpoint.arrays.get("buffers"))
        self.evaluation.kept = {k: x for k, x in checkpoint.arrays.items() if "kept/" in k}
        for part in self.noted:
            part.restore(checkpoint.notes)
