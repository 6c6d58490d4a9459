"""The clients' replies: their arrays as flat vectors, and metrics that no minority can decide."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, MetricRecord, RecordDict

from byzmd.common import Array, InputError
from byzmd.common.problems.layout import MEASURED, TRAINED, Entry, Layout

STATISTICS = ("running_mean", "running_var", "moving_mean", "moving_variance")
"""How PyTorch and Keras end the names of BatchNorm's statistics."""
HUGE = 1e18
"""No weight is this large, and its square would overflow. A mask may have float32's least value."""

Combine = Callable[[list[RecordDict], str], MetricRecord]


class UnusableReply(Exception):
    """Its text never quotes the reply, since it goes into the log."""


class GlobalModel:
    """Trained arrays go through the defense. Statistics, counters and masks get a median instead:
    their scale is not the weights', and one variance that is nudged below zero ruins a model.

    The model of the round `before` decides which are which: a running minimum starts at infinity.
    """

    def __init__(self, record: ArrayRecord, before: "GlobalModel | None" = None) -> None:
        sent = {key: array.numpy() for key, array in record.items()}
        self._forms = {key: (array.dtype, array.shape) for key, array in sent.items()}
        self.arrays = {key: _real(array) for key, array in sent.items()}
        layout = Layout(tuple(_entry(key, array) for key, array in self.arrays.items()))
        self._layout: Layout = before._layout if before and before._forms == self._forms else layout
        if not self._layout.part(TRAINED):
            raise InputError("initial_arrays should hold the model's floating-point weights")
        self.weights = self._layout.flat(TRAINED, self.arrays)
        self.shapes = [entry.shape for entry in self._layout.part(TRAINED)]

    def read(self, reply: RecordDict) -> tuple[Array, dict[str, Array]]:
        """The weights sent less the weights returned, and the statistics."""
        records = list(reply.array_records.values())
        if len(records) != 1:
            raise UnusableReply(f"it holds {len(records)} ArrayRecords, not one")
        if set(records[0]) != set(self.arrays):
            raise UnusableReply("its arrays do not have the names of those that were sent")
        arrays = {key: self._checked(key, records[0][key]) for key in self.arrays}
        with np.errstate(over="ignore"):  # The aggregator refuses what overflows.
            gradient = self.weights - self._layout.flat(TRAINED, arrays)
        return gradient, {x.names[0]: arrays[x.names[0]] for x in self._layout.part(MEASURED)}

    def moved(self, gradient: Array, trusted: Sequence[dict[str, Array]]) -> ArrayRecord:
        """The next global model, with the names, shapes and dtypes of this one."""
        arrays = self._layout.named(self.weights - gradient, None)
        for key in trusted[0]:
            values = np.sort([statistics[key] for statistics in trusted], axis=0)
            arrays[key] = values[len(values) // 2]  # Of two middles the upper: integers stay whole.
        return ArrayRecord({key: self._packed(key, arrays[key]) for key in self.arrays})

    def _packed(self, key: str, numbers: Array) -> FlowerArray:
        dtype, shape = self._forms[key]
        flat = np.asarray(numbers, self.arrays[key].dtype).ravel()
        return FlowerArray(flat.view(dtype).reshape(shape))

    def _checked(self, key: str, returned: FlowerArray) -> Array:
        dtype, shape = self._forms[key]
        try:
            array = returned.numpy()
        except Exception:  # NumPy has no one error for bytes that are not an array.
            raise UnusableReply(f"its array {key!r} cannot be read") from None
        kinds, name = ("c", "complex") if dtype.kind == "c" else ("biuf", "real")
        if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
            raise UnusableReply(f"its array {key!r} is not of {name} numbers")
        if array.shape != shape:
            raise UnusableReply(f"its array {key!r} has shape {array.shape}, not {shape}")
        array = _real(array)
        if np.isfinite(self.arrays[key][~np.isfinite(array)]).any():
            raise UnusableReply(f"its array {key!r} holds NaN or infinity")
        return array


def _entry(key: str, array: Array) -> Entry:
    is_weight = array.dtype.kind == "f" and not key.endswith(STATISTICS)
    part = TRAINED if is_weight and float(np.abs(array).max(initial=0)) < HUGE else MEASURED
    return Entry((key,), array.shape, array.dtype.name, part)


def _real(array: Array) -> Array:
    """A complex number counts as two real ones."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def example_counts(replies: Mapping[int, RecordDict], count_key: str) -> dict[int, int]:
    """What each node claims. One that claims nothing usable counts as the smallest that does."""
    counts = {}
    for node, reply in replies.items():
        claims = (record.get(count_key) for record in reply.metric_records.values())
        for claim in claims:
            if isinstance(claim, int | float) and 1 <= claim < np.inf:
                counts[node] = int(claim)
    return dict.fromkeys(replies, min(counts.values(), default=1)) | counts


def combined(replies: list[RecordDict], count_key: str, combine: Combine) -> MetricRecord:
    """Of the finite metrics whose names and lengths most share, each counted as 1 example."""
    groups: dict[frozenset[tuple[object, ...]], list[RecordDict]] = defaultdict(list)
    for reply in replies:
        records = {
            name: MetricRecord({**record, count_key: 1})
            for name, record in reply.metric_records.items()
        }
        values = {(name, key): x for name, record in records.items() for key, x in record.items()}
        if records and all(np.isfinite(np.asarray(x, float)).all() for x in values.values()):
            form = frozenset((*place, np.shape(x)) for place, x in values.items())
            groups[form].append(RecordDict(dict(records)))
    most = max(groups.values(), key=len, default=[])
    return combine(most, count_key) if len(most) > len(replies) / 2 else MetricRecord()


def medians(replies: list[RecordDict], count_key: str) -> MetricRecord:
    """The median of each metric, in the form of Flower's `train_metrics_aggr_fn`."""
    columns = defaultdict(list)
    for reply in replies:
        for record in reply.metric_records.values():
            for key in record.keys() - {count_key}:
                columns[key].append(record[key])
    return MetricRecord(
        {key: np.median(np.asarray(columns[key], float), 0).tolist() for key in sorted(columns)}
    )
