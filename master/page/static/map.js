// The map of workers × rounds. view.py says how a worker's `cells` are written.

const STATES = {
  trusted: "its gradient was used",
  clipped: "its gradient was far from the others', and was shortened",
  unusual: "its gradients differ from the others'; it is not accused, and still counts",
  excluded: "its gradient was set aside",
  late: "it missed the deadline",
  absent: "it was not connected",
  invalid: "it sent something unusable",
};
const TROUBLES = ["excluded", "invalid", "absent", "late", "unusual", "clipped"];
const OPACITIES = [0.3, 0.55, 0.8, 1];
const NAMED_ROWS = 40;

/** A defense that judges nobody trusts nobody either: the map then says only that a gradient came. */
const stateName = (run, state) => (state === "trusted" && !checksWorkers(run) ? "unchecked" : state);
const meaningOf = (name) => STATES[name] ?? "its gradient came, and the defense does not judge single workers";

function readCell(letter) {
  const index = letter.charCodeAt(0) - "a".charCodeAt(0);
  if (index < 0) return { state: letter === "." && "trusted", opacity: 1 };
  return { state: TROUBLES[Math.floor(index / OPACITIES.length)], opacity: OPACITIES[index % OPACITIES.length] };
}

/** The graver a worker, the later it is painted, so it shows where several must share a pixel. */
function paintMap({ ctx, bbox }, run, rows) {
  const [rowHeight, columnWidth] = [bbox.height / rows.length, (bbox.width * run.width) / run.round];
  const top = (row) => Math.round(bbox.top + row * rowHeight);
  const colours = Object.fromEntries(Object.keys(STATES).map((state) => [state, colourOf(stateName(run, state))]));
  const gap = rowHeight > 5 * uPlot.pxRatio ? uPlot.pxRatio : 0;
  const paint = (row, { 0: letters, index }, { state, opacity }) => {
    const [left, right] = [index, index + letters.length].map((column) => Math.round(Math.min(bbox.width, column * columnWidth)));
    Object.assign(ctx, { fillStyle: colours[state], globalAlpha: opacity });
    ctx.fillRect(bbox.left + left, top(row), Math.max(1, right - left), Math.max(1, top(row + 1) - top(row) - gap));
  };
  rows.forEach(({ cells }, row) => [...cells.matchAll(/[^-]+/g)].forEach((span) => paint(row, span, readCell("."))));
  for (const [row, { cells }] of [...rows.entries()].reverse()) {
    for (const span of cells.matchAll(/([a-x])\1*/g)) paint(row, span, readCell(span[1]));
  }
}

function describeCell(run, { name, cells }, position) {
  const round = clamp(Math.ceil(position), 1, run.round);
  const { state } = readCell(cells[Math.floor((round - 1) / run.width)]);
  return `${name} ${run.width > 1 ? "around" : "in"} round ${whole(round)}: ${stateName(run, state) || "no seat"}`;
}

/** From 3, for a worker that is excluded now, to 0 for one that is under no doubt. */
function gravity(worker) {
  if (worker.exclusions) return isExcluded(worker) ? 3 : 2;
  return Number(worker.state === "unusual" || oftenClipped(worker));
}

function byTrouble(workers) {
  return [...workers].sort((a, b) => gravity(b) - gravity(a) || roundsIn(b, TROUBLES) - roundsIn(a, TROUBLES));
}

function mapChart(run, chosen, choose) {
  const named = run.workers.length <= NAMED_ROWS;
  const rows = named ? run.workers : byTrouble(run.workers);
  const labels = named ? shortNames(rows.map(({ name }) => name)) : [];
  const rowAt = (plot, top) => rows[clamp(Math.floor(plot.posToVal(top, "y")), 0, rows.length - 1)];
  const ready = (plot) => {
    plot.over.onmouseup = ({ offsetY }) => choose(rowAt(plot, offsetY).name);
    if (chosen) plot.over.append(el("span.chosen", { style: `top: ${plot.valToPos(rows.indexOf(chosen) + 0.5, "y")}px` }, "◀"));
  };
  const size = named ? 12 + 6.4 * Math.max(...labels.map((label) => label.length)) : 36;
  const plot = {
    data: [[0, run.round], [0, rows.length]],
    plugins: [{ hooks: { ready, draw: (plot) => paintMap(plot, run, rows) } }],
    describe: (plot) => describeCell(run, rowAt(plot, plot.cursor.top), plot.posToVal(plot.cursor.left, "x")),
    mark: attackMark(run),
    height: 30 + (named ? clamp(200, 13 * rows.length, 22 * rows.length) : 340),
    scales: { x: { time: false }, y: { dir: -1, range: [0, rows.length] } },
    axes: [roundAxis(), axis({ size, grid: { show: false }, splits: () => labels.map((_, row) => row + 0.5), values: () => labels })],
    series: [{}, { paths: () => null, points: { show: false } }],
  };
  return chart("div#map", plot, { role: "img", "aria-label": "Each worker's state in each round" });
}

function mapCard(run, chosen, choose) {
  const { workers, width } = run;
  const tally = Object.keys(STATES).map((state) => [stateName(run, state), workers.filter((one) => one.state === state).length]);
  const meanings = tally.map(([name]) => el("li", swatch(name), bold(name), `: ${meaningOf(name)}`));
  const title = workers.length > NAMED_ROWS && `${count(workers.length, "worker")}, the troubled at the top`;
  const columns = width > 1 && `A column is ${count(width, "round")}; paler means fewer of them.`;
  return card("map", "Who was trusted, round by round", [
    el("ul#map-legend.legend", tally.map(([name, now]) => el("li", swatch(name), `${name} `, now && bold(whole(now))))),
    el("div#map-frame", el("p#map-title.hint", title), mapChart(run, chosen, choose)),
    el("p#map-hint.hint", sentences("A row is a worker: choose one to see why.", columns)),
    el("details.hint", el("summary", "What the colours mean"), el("ul#meanings", meanings)),
  ]);
}
