"""The clients' metrics, of which no minority can decide the names or the values."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
from flwr.app import MetricRecord, RecordDict

Combine = Callable[[list[RecordDict], str], MetricRecord]

_MOST_EXAMPLES = 2**53
"""Larger counts are not exact as floats, and no dataset has so many."""


def example_counts(replies: Mapping[int, RecordDict], count_key: str) -> dict[int, int]:
    """What each node claims. One that claims nothing usable counts as the smallest that does."""
    counts = {}
    for node, reply in replies.items():
        claims = (record.get(count_key) for record in reply.metric_records.values())
        for claim in claims:
            if isinstance(claim, int | float) and 1 <= claim <= _MOST_EXAMPLES:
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
