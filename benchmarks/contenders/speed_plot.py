"""The picture of benchmarks/speed.py: each ratio's median and range at each shape."""

import statistics
from pathlib import Path

import numpy as np

PANELS = {
    "krum / auto": ("Flower's Krum over auto\n(higher is better)", 3),
    "krum / auto-int8": ("Flower's Krum over auto with int8\n(higher is better)", 4),
    "auto / mean": ("auto over our mean\n(lower is better)", 1.3),
    "auto / grpc": ("auto over bare gRPC\n(lower is better)", 1.25),
}
"""Each ratio's title and target."""
SMALL, SMALL_TARGET = 50_000, 2.5
"""Below so many weights, that is the target against bare gRPC."""


def draw(ratios: dict[tuple[int, int], dict[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in next(iter(ratios.values())) if name in PANELS]
    figure = Figure((1.6 + 2.8 * len(names), 1.5 + 0.28 * len(ratios)), layout="constrained")
    (panels,) = figure.subplots(1, len(names), sharey=True, squeeze=False)
    for panel, name in zip(panels, names, strict=True):
        title, target = PANELS[name]
        for row, runs in enumerate(shape[name] for shape in ratios.values()):
            panel.plot([min(runs), max(runs)], [row, row], color="C0")
            panel.plot(statistics.median(runs), row, "o", color="C0")
        targets = [SMALL_TARGET if "grpc" in name and d < SMALL else target for _, d in ratios]
        rows = np.arange(len(ratios))
        panel.vlines(targets, rows - 0.5, rows + 0.5, color="C3", linestyle="--")
        panel.set(title=title, xlabel="ratio of times; dashed: the target", xlim=(0, None))
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(ratios)), [f"{m} × {d:,}" for m, d in ratios])
    panels[0].set_ylabel("workers × weights")
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)
