// Charts. The page describes each one, and all are drawn anew whenever it changes.

const FONT = "11px system-ui, sans-serif";
/** uPlot draws no axis for values of more digits than this. A curve that diverges is cut off there. */
const LARGEST_DRAWN = 1e15;
const plots = new Map();

const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** The place for a `plot`: the options of uPlot, its `data`, any `level` and `mark`, and `describe` for a tooltip. */
const chart = (selector, plot, attributes) => el(`${selector}.chart`, { plot, style: `height: ${plot.height}px`, ...attributes });

function drawCharts() {
  plots.forEach((plot) => plot.destroy());
  plots.clear();
  for (const node of document.querySelectorAll(".chart")) plots.set(node, drawChart(node, node.plot));
}

function drawChart(node, { data, level, mark, describe, ...options }) {
  const showTip = (plot) => describe && plot.cursor.left >= 0 && (node.dataset.tip = describe(plot));
  const addRules = (plot) => {
    if (level) plot.over.append(el("span.level", { style: `top: ${plot.valToPos(level.value, "y")}px` }, level.label));
    if (mark && mark <= plot.scales.x.max) plot.over.append(el("span.mark", { style: `left: ${plot.valToPos(mark, "x")}px` }));
  };
  const common = {
    width: node.clientWidth,
    legend: { show: false },
    padding: [mark ? 18 : 8, 26, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    hooks: { ready: [addRules], setCursor: [showTip] },
  };
  return new uPlot({ ...common, ...options }, data, node);
}

/** In a test run, the last round before the planted attackers begin. */
const attackMark = ({ job }) => job.attackers.length && job.attack_from - 1;

function axis(more) {
  const grid = { stroke: colourOf("line"), width: 1 };
  return { stroke: colourOf("soft"), font: FONT, labelFont: FONT, labelSize: 16, grid, ticks: { show: false }, gap: 4, ...more };
}

function roundAxis() {
  const incrs = Array.from({ length: 30 }, (_, k) => [1, 2, 5][k % 3] * 10 ** Math.floor(k / 3));
  const values = (_, ticks) => ticks.map((tick) => (tick ? whole(tick) : "round"));
  return axis({ incrs, values, size: 25, gap: 8, space: 64, grid: { show: false } });
}

function powersOfTen(_, __, low, high) {
  const [first, last] = [low, high].map((end) => Math.round(Math.log10(end)));
  const stride = Math.ceil((last - first) / 5) || 1;
  return Array.from({ length: Math.floor((last - first) / stride) + 1 }, (_, k) => 10 ** (first + k * stride));
}

/** Each line's last point up to the cursor: lines need not have their points at the same places. */
function describeLines({ cursor: { idx }, data, series }, unit) {
  const lines = series.slice(1).map(({ label }, k) => `${label}: ${number(data[k + 1].findLast((y, at) => at <= idx && y != null), 4)}`);
  return [`${unit} ${number(data[0][idx], 4)}`, ...lines].join("\n");
}

/**
 * Lines `{label, colour, x, y}` from 0 to the `last` round, or the last of another `unit`.
 * The scale holds the `level` and the `span`, and is logarithmic where positive values span a factor of 50.
 */
function lineChart(selector, lines, { last, unit, level, span = [], mark, height, paths }) {
  const tables = lines.map(({ x, y }) => [x, y.map((value) => value && clamp(value, -LARGEST_DRAWN, LARGEST_DRAWN))]);
  const values = [...tables.flatMap(([, y]) => y), level?.value, ...span].filter((y) => y != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const log = low > 1e-20 && high > 50 * low;
  const range = log ? uPlot.rangeLog(low, high, 10, true) : uPlot.rangeNum(low, high, 0.05, true);
  const ticks = { values: (_, splits) => splits.map((tick) => number(tick, 4)), ...(log && { splits: powersOfTen, filter: (_, all) => all }) };
  const line = ({ label, colour, x }) => ({ label, paths, stroke: colourOf(colour), width: 1.6, spanGaps: true, points: { show: x.length < 3 } });
  return chart(selector, {
    ...{ level, mark, height, data: uPlot.join(tables), series: [{}, ...lines.map(line)] },
    describe: (plot) => describeLines(plot, unit ?? "round"),
    scales: { x: { time: false, range: [0, last || 1] }, y: { distr: log ? 3 : 1, range } },
    axes: [unit ? axis({ label: unit, size: 28 }) : roundAxis(), axis({ size: 52, space: 24, ...ticks })],
  });
}
