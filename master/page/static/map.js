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
const SHADES = ["in up to a quarter", "in up to half", "in over half", "in most or all"];
const OPACITIES = [0.3, 0.55, 0.8, 1];
const NAMED_ROWS = 40;

/** A defense that judges nobody trusts nobody either: the map then says only that a gradient came. */
const stateName = (run, state) => (state === "trusted" && !checksWorkers(run) ? "unchecked" : state);
const meaningOf = (name) => STATES[name] ?? "its gradient came, and the defense does not judge single workers";

function readCell(code) {
  const index = code - "a".charCodeAt(0);
  if (index < 0) return code === ".".charCodeAt(0) ? { state: "trusted", shade: 3 } : null;
  return { state: TROUBLES[Math.floor(index / SHADES.length)], shade: index % SHADES.length };
}

/** The graver a worker, the later it is painted, so it shows where several must share a pixel. */
function paintMap({ ctx, bbox }, px, { run, rows, chosen }) {
  const [rowHeight, columnWidth] = [bbox.height / rows.length, (bbox.width * run.width) / run.round];
  const top = (row) => Math.round(bbox.top + row * rowHeight);
  if (chosen) ctx.fill(new Path2D(`M${bbox.left + bbox.width + 3 * px} ${top(rows.indexOf(chosen) + 0.5)}l${8 * px} ${-5 * px}v${10 * px}z`));
  const colours = Object.fromEntries(Object.keys(STATES).map((state) => [state, colourOf(stateName(run, state))]));
  const gap = rowHeight > 5 * px ? px : 0;
  const paint = (row, { 0: letters, index }, state, alpha) => {
    const [left, right] = [index, index + letters.length].map((column) => Math.round(Math.min(bbox.width, column * columnWidth)));
    Object.assign(ctx, { fillStyle: colours[state], globalAlpha: alpha });
    ctx.fillRect(bbox.left + left, top(row), Math.max(1, right - left), Math.max(1, top(row + 1) - top(row) - gap));
  };
  rows.forEach(({ cells }, row) => [...cells.matchAll(/[^-]+/g)].forEach((span) => paint(row, span, "trusted", 1)));
  for (const [row, { cells }] of [...rows.entries()].reverse()) {
    for (const span of cells.matchAll(/([a-x])\1*/g)) {
      const { state, shade } = readCell(span[0].charCodeAt(0));
      paint(row, span, state, OPACITIES[shade]);
    }
  }
}

function rowAt(chart, rows, top) {
  return rows[Math.floor((top / chart.over.clientHeight) * rows.length)];
}

function describeCell(chart, { run, rows }) {
  const worker = rowAt(chart, rows, chart.cursor.top);
  if (!worker) return "";
  const round = clamp(chart.posToVal(chart.cursor.left, "x"), 0, run.round - 1);
  const column = Math.floor(round / run.width);
  const cell = readCell(worker.cells.charCodeAt(column));
  const [first, last] = [column * run.width + 1, Math.min(run.round, (column + 1) * run.width)];
  const when = first < last ? `rounds ${whole(first)} to ${whole(last)}` : `round ${whole(last)}`;
  if (!cell) return `${worker.name}\nhad no seat in ${when}`;
  const share = first < last && cell.state !== "trusted" ? `${SHADES[cell.shade]} of` : "in";
  const state = stateName(run, cell.state);
  return `${worker.name}\n${state} ${share} ${when}: ${meaningOf(state)}`;
}

/** From 3, for a worker that is excluded now, to 0 for one that is under no doubt. */
function gravity(worker) {
  if (worker.exclusions) return isExcluded(worker) ? 3 : 2;
  return Number(worker.state === "unusual" || oftenClipped(worker));
}

function byTrouble(workers) {
  return [...workers].sort((a, b) => gravity(b) - gravity(a) || roundsIn(b, TROUBLES) - roundsIn(a, TROUBLES));
}

function drawMap(node, run, chosen, choose) {
  const named = run.workers.length <= NAMED_ROWS;
  const rows = named ? run.workers : byTrouble(run.workers);
  const labels = named ? shortNames(rows.map(({ name }) => name)) : [];
  node.shown = { run, rows, chosen };
  plot(node, {
    shape: [labels, rows.length],
    data: [[0, run.round], [0, rows.length]],
    paint: (chart, px) => paintMap(chart, px, node.shown),
    describe: (chart) => describeCell(chart, node.shown),
    mark: attackMark(run),
    height: 30 + (named ? clamp(200, 13 * rows.length, 22 * rows.length) : 340),
    scales: { x: { time: false }, y: { dir: -1, range: [0, rows.length] } },
    axes: [
      roundAxis(),
      axis({
        grid: { show: false },
        size: named ? 12 + 6.4 * Math.max(...labels.map((label) => label.length)) : 36,
        splits: () => labels.map((_, row) => row + 0.5),
        values: () => labels,
      }),
    ],
    series: [{}, { paths: () => null, points: { show: false } }],
  });
  const { chart } = plots.get(node);
  chart.over.onclick = ({ clientY }) => {
    choose(rowAt(chart, rows, clientY - chart.over.getBoundingClientRect().top)?.name);
    hideTip();
  };
}

function mapCard(run, chosen, choose) {
  const { workers, width } = run;
  const tally = Object.keys(STATES).map((state) => [stateName(run, state), workers.filter((one) => one.state === state).length]);
  const meanings = tally.map(([name]) => el("li", swatch(name), bold(name), `: ${meaningOf(name)}`));
  const title = workers.length > NAMED_ROWS && `${count(workers.length, "worker")}, the troubled at the top`;
  const map = chart("div#map", (node) => drawMap(node, run, chosen, choose), { role: "img", "aria-label": "Each worker's state in each round" });
  const columns = width > 1 && `A column is ${count(width, "round")}; paler means fewer of them.`;
  return card("map", "Who was trusted, round by round", [
    el("ul#map-legend.legend", tally.map(([name, now]) => el("li", swatch(name), `${name} `, now && bold(whole(now))))),
    el("div#map-frame", el("p#map-title.hint", title), map),
    el("p#map-hint.hint", sentences("A row is a worker: choose one to see why.", columns)),
    el("details.hint", el("summary", "What the colours mean"), el("ul#meanings", meanings)),
  ]);
}
