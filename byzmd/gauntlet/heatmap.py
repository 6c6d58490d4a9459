"""The boards as one picture: a row for each attack, a column for each defense."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from byzmd.common import Record
from byzmd.common.files import private_file
from byzmd.gauntlet.scores import Board, Score
from byzmd.gauntlet.tables import board_rows, title

CELL_INCHES = (0.72, 0.27)
CELL_TEXT: Record = {"ha": "center", "va": "center", "size": 7.5}
LABEL_LENGTH = 32
LEAST_SPAN = 0.25
"""Of the colours, as a share of the median score: near ties should not look like defeats."""
FAILED, BLANK, WHITE = (0.1, 0.1, 0.1, 1.0), (0.92, 0.92, 0.92, 1.0), (1.0, 1.0, 1.0, 1.0)


def draw(boards: Sequence[Board], workers: int, footer: str, path: Path) -> None:
    heights = [CELL_INCHES[1] * (len(board_rows(board)) - 3) + 1.5 for board in boards]
    width = max(6.5, 2.2 + CELL_INCHES[0] * len(boards[0].defenses))
    # Users' names are text: a pair of dollar signs must not start a formula.
    with mpl.rc_context({"text.parse_math": False, "font.size": 8.5}):
        figure = Figure(figsize=(width, sum(heights)), layout="constrained")
        panels = figure.subplots(len(boards), squeeze=False, height_ratios=heights)[:, 0]
        for axes, board in zip(panels, boards, strict=True):
            _draw_board(axes, board)
            axes.set_title(title(board, workers), fontsize=10)
        figure.supxlabel(footer, fontsize=7, color="0.35")
        figure.savefig(private_file(path), dpi=110)


def _draw_board(axes: Axes, board: Board) -> None:
    columns = [[*one.attacks.values(), one.worst] for one in board.defenses.values()]
    maximize, worst = board.metric.maximize, len(columns[0]) - 1
    scale = _scale([s.mean for one in columns for s in one if s.mean is not None], maximize)
    colours = np.array([[*(_colour(s, scale, maximize) for s in one), WHITE] for one in columns])
    (_, *defenses), *texts = board_rows(board, spread=False)
    texts = [row for row in texts if row[0] not in ("worst attack", "step")]

    axes.imshow(colours.swapaxes(0, 1), aspect="auto", interpolation="nearest")
    for (column, row), light in np.ndenumerate(colours[..., :3] @ (0.3, 0.59, 0.11)):
        ink, weight = "black" if light > 0.5 else "white", "bold" if row == worst else "normal"
        axes.text(column, row, texts[row][column + 1], color=ink, weight=weight, **CELL_TEXT)
    axes.axhline(worst - 0.5, color="white", linewidth=4)
    defenses, labels = [*map(_label, defenses)], [_label(row[0]) for row in texts]
    axes.set_xticks(range(len(defenses)), defenses, rotation=30, ha="left", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)


def _label(name: str) -> str:
    return name if len(name) <= LABEL_LENGTH else "…" + name[1 - LABEL_LENGTH :]


def _scale(values: Sequence[float], maximize: bool) -> Normalize:
    """Logarithmic where losses span orders of magnitude. A run that diverged is left off
    the scale, since it would turn all the others one colour."""
    low, high = min(values, default=0.0), max(values, default=1.0)
    if not maximize and 0 < 20 * low < high:
        return LogNorm(low, min(high, 1e6 * low), clip=True)
    middle = float(np.median(values or [0.0]))
    reach = 10 * abs(middle) or np.inf
    low, high = max(low, middle - reach), min(high, middle + reach)
    span = max(high - low, LEAST_SPAN * abs(middle))
    return Normalize(high - span, high, True) if maximize else Normalize(low, low + span, True)


def _colour(score: Score, scale: Normalize, maximize: bool) -> tuple[float, ...]:
    """Light is good and dark is bad."""
    if score.mean is None:
        return FAILED if score.status == "failed" else BLANK
    level = float(scale(score.mean))
    badness = 1 - level if maximize and scale.vmin != scale.vmax else level
    return tuple(mpl.colormaps["YlOrRd"](badness))
