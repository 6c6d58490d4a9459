"""Training by the sites' own loops. The master has no model code, so it asks them for a start."""

from collections import Counter

import numpy as np

from byzmd.common import Array, InputError, Rng, listed, sub_seed
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.common.problems.layout import TRAINED, Layout, Loop
from byzmd.common.queries.buffers import Buffers
from byzmd.common.queries.first_stripe import FirstStripe, stitched
from byzmd.common.queries.first_weights import FirstWeights
from byzmd.common.queries.layout import ModelLayout
from byzmd.common.queries.measurement import Measurement
from byzmd.master.core import Reports, Roster, Seating
from byzmd.master.record.folder import RunFolder
from byzmd.master.record.result import latest_model
from byzmd.master.studies.base import Poll, Study, ask
from byzmd.master.studies.start import Supplies, inherited_schema, make_core
from byzmd.master.studies.train import Training


def agree_on_layout(job: Job, folder: RunFolder | None) -> Study[Supplies]:
    """That of the checkpoint, of --init, or else of a majority of the sites."""
    if folder and folder.checkpoint:
        layout = Layout.from_json(folder.fixed_state())
    elif job.init:
        inherited_schema(job, None)  # It refuses the model of another problem.
        layout = Layout.from_json(latest_model(job.init).fixed or "")
    else:
        layouts = yield from ask(ModelLayout())
        layout, votes = max(Counter(layouts.values()).items(), key=lambda pair: pair[1])
        if votes < job.majority:
            why = (
                "no majority of the sites has the same model. Its tensors must have the same names "
                "and shapes everywhere, and frozen ones the same values: load the same file, or "
                "set the same seed before you build it"
            )
            raise InputError(why, why)
    return Supplies(job.brief(None), Source(loop=Loop(layout)))


def common_start(starts: Array, layout: Layout, rng: Rng) -> tuple[Array, list[str]]:
    """A start that no minority of the rows of `starts` chose, and the tensors drawn afresh in it.

    A weight that a majority agrees on stays. The median of random ones would be too small, and a
    minority could set its sign. So a tensor's other weights are each site's, sorted; the median of
    each rank, which keeps their distribution; and a random order.
    """
    start, drawn = np.median(starts, axis=0), []
    views = [layout.named(flat, None) for flat in (start, *starts)]
    for name in (entry.names[0] for entry in layout.part(TRAINED)):
        median, *theirs = (view[name] for view in views)
        disputed = 2 * sum(tensor == median for tensor in theirs) <= len(theirs)
        if np.any(disputed):
            ranked = np.sort([tensor[disputed] for tensor in theirs])
            median[disputed] = rng.permutation(np.median(ranked, axis=0))
            drawn.append(name)
    return start, drawn


class LoopTraining(Training):
    """A site measures during its turn. So a measurement sends it no weights."""

    @property
    def _loop(self) -> Loop:
        loop: Loop = self.evaluation.problem.own
        return loop

    def _rounds(self, roster: Roster) -> Study[None]:
        if not (self.core.done or self._job.init):
            yield from self._take_start()
        yield from self._hand_out_buffers()
        yield from super()._rounds(roster)

    def _take_start(self) -> Study[None]:
        job, loop, dim = self._job, self._loop, self.core.dim
        size, dtype, drawn = dim + loop.buffer_count, loop.layout.dtype, list[str]()
        yield Poll(FirstStripe(), parts := Reports(job.roster_size, -(-size // job.workers), dtype))
        if (start := stitched(parts.rows, parts.facts, size)) is None:
            yield Poll(FirstWeights(), starts := Reports(job.roster_size, size, dtype))
            rng = np.random.default_rng(sub_seed(job.seed, "/start"))
            start, drawn = common_start(starts.rows[starts.present], loop.layout, rng)
        loop.start = start[:dim]
        self.evaluation.load_buffers(start[dim:] if loop.buffer_count else None)
        fresh = make_core(job, self.evaluation.problem, self._holding)[0]
        self.core.restore(fresh.snapshot())
        self.core.reference = fresh.reference  # A restored one would send the start unpacked.
        if drawn:
            self._journal.warn(
                "warning",
                f"no majority of the sites starts with the same {listed(drawn)}, so these start at "
                "random. To keep trained weights, load the same at every site, or give --init",
            )

    def _hand_out_buffers(self) -> Study[None]:
        if (buffers := self._loop.buffers).size:
            nothing = Reports(self._job.roster_size, 0, buffers.dtype)
            yield Poll(Buffers(self.core.done, buffers), nothing, self.standing)

    def _is_measurement_due(self) -> bool:
        return True

    def _measure(self, query: Measurement) -> Study[Seating]:
        return super()._measure(Measurement(query.number, query.weights[:0]))

    def _evaluate(self, seating: Seating) -> Study[None]:
        if self._loop.buffer_count:
            yield from super()._evaluate(seating)
            yield from self._hand_out_buffers()
        else:  # The metrics have come with the reports, which spares a round trip.
            self.evaluation.measured.facts = {s: x.metrics for s, x in self._reports.facts.items()}
            self.evaluation.update(self.core.weights, seating, {})
