"""Cores over some of the columns, in threads, beside one over all of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from byzmd.common.arrays import WHOLE, Columns
from byzmd.common.defenses.base import Setting
from byzmd.common.errors import InputError
from byzmd.common.geometries import make_geometry
from byzmd.common.job import make_job
from byzmd.common.wire.packing import CODECS, pack, part_of, unpack
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Roster, Seat
from byzmd.master.holding import Blueprint
from byzmd.master.record.checkpoint import (
    COLUMN_KEYS,
    FOLDER,
    PARTS,
    Checkpoint,
    Part,
    read_columns,
    write_part,
)
from byzmd.master.slices.meeting import spans

DIM, WORKERS = 1543, 5


class Meeting(Columns):
    def __init__(self, index, terms, barrier):
        self.index, self.terms, self.barrier = index, terms, barrier

    def meet(self, own):
        self.terms[self.index] = own
        self.barrier.wait()
        terms = np.array(self.terms)
        self.barrier.wait()
        return terms

    def sum(self, own):
        return self.meet(own).sum(0)

    def max(self, own):
        return self.meet(own).max(0)

    def agreed(self, own):
        return self.meet(own)[0]


def train(job, span, columns, rounds, state=None):
    """The last worker sends noise, the second a patch, and the first is sometimes absent."""
    norm = make_geometry(job.geometry, DIM).norm
    setting = Setting(DIM, norm, shapes=[(10, 154)] * (norm == "l2"))
    first = np.linspace(0, 1, DIM, dtype=np.float32)[span.start : span.stop]
    core = Blueprint(job, setting, None, []).core(first, columns, span.start)
    if state:
        core.restore(state(span))
    roster, reports = Roster(), Reports(job.seats, len(span), np.float32)
    for seat in range(WORKERS):
        roster.seat(Seat(f"worker-{seat}", 100 + seat))
    while core.done < rounds:
        noise = np.random.default_rng(core.done).normal(1, 1, (WORKERS, DIM))
        noise[-1] *= 100
        noise[1, 154 * 7 : 154 * 7 + 4] += 30
        reports.open(WORKERS)
        reports.rows[:WORKERS] = core.query().weights + noise[:, span.start : span.stop]
        for seat in range(core.done % 4 == 3, WORKERS):
            reports.admit(seat, core.query())
        core.step(core.filter(reports, roster.seating()).gradient)
    return core


def train_sliced(job, count, rounds, state=None):
    """The first core is the coordinator's."""
    all_spans = [range(0), *spans(DIM, count, job.codec)]
    terms, barrier = [None] * (count + 1), threading.Barrier(count + 1, timeout=30)
    with ThreadPoolExecutor(count + 1) as pool:
        runs = [
            pool.submit(train, job, span, Meeting(index, terms, barrier), rounds, state)
            for index, span in enumerate(all_spans)
        ]
    return [run.result() for run in runs], all_spans


@pytest.mark.parametrize(
    "settings",
    [
        {"geometry": "euclidean", "outer_optimizer": "nesterov"},
        {"geometry": "euclidean", "outer_optimizer": "adam", "average": "last"},
        {"geometry": "ball:3", "compress": "int8"},
        {"compress": "int4"},
        {"geometry": "box:-1:0.5", "compress": "bf16", "defense": "mean"},
        {"geometry": "l1-ball:2", "defense": "mean:momentum=0.5"},
        {"geometry": "simplex"},
        {"geometry": "adagrad"},
        {"geometry": "adam:0.5"},
    ],
    ids=str,
)
def test_slices_that_are_saved_and_split_anew_end_as_one_core_does(tmp_path, settings):
    job = make_job(workers=WORKERS, rounds=24, seed=1, **settings)
    whole = train(job, range(DIM), WHOLE, 24)
    wide = {key for key, array in whole.snapshot().items() if array.shape[-1:] == (DIM,)}
    assert wide <= COLUMN_KEYS

    (coordinator, *cores), (_, *held) = train_sliced(job, 3, 15)
    parts = [Part(str(span.start), span.start, span.stop) for span in held]
    (tmp_path / FOLDER).mkdir()
    for core, part in zip(cores, parts, strict=True):
        write_part(tmp_path, part, core.snapshot())

    def state(span):
        arrays = {key: array.copy() for key, array in coordinator.snapshot().items()}
        return read_columns(tmp_path, Checkpoint(arrays, {PARTS: parts}), span)

    for cores in train_sliced(job, 2, 24, state)[0], [train(job, range(DIM), WHOLE, 24, state)]:
        model = np.concatenate([core.model() for core in cores])
        np.testing.assert_allclose(model, whole.model(), rtol=1e-3, atol=1e-4 * model.max())
        assert all((core.excluded == whole.excluded).all() for core in cores)
    assert whole.excluded[WORKERS - 1] == (job.defense == "auto")
    assert job.defense != "auto" or whole.snapshot()["defense/shares"][1] < 0.01


@pytest.mark.parametrize("codec", CODECS)
def test_the_parts_of_a_packed_tensor_unpack_to_the_whole(codec):
    packed = pack(codec, np.random.default_rng(0).normal(size=DIM))
    parts = [unpack(part_of(packed, span.start, span.stop)) for span in spans(DIM, 3, codec)]
    np.testing.assert_array_equal(np.concatenate(parts), unpack(packed))


def test_no_slice_is_left_without_columns():
    with pytest.raises(InputError, match="1,024 weights, in blocks of 512 under int8, are too few"):
        spans(1024, 3, "int8")
