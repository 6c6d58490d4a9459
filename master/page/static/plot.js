// What all charts share: the theme, the axis of rounds, the tooltip, and their uPlot instances.

const FONT = "11px system-ui, sans-serif";
const plots = new Map();
/** uPlot draws no axis for values of more digits than this. A curve that diverges is cut off there. */
const LARGEST_DRAWN = 1e15;

const colourOf = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * Draw `data` in `node`, with the `options` of uPlot, and any `mark` of an attack's start.
 * `paint` draws over the chart, and `describe` gives its tooltip. It is made anew only when its `shape` has changed.
 */
function plot(node, { shape, data, mark, paint = () => {}, describe = () => "", ...options }) {
  const key = JSON.stringify([shape, mark, node.clientWidth, colourOf("ink")]);
  const old = plots.get(node);
  if (old?.key === key) return old.chart.setData(data);
  for (const [place, { chart }] of plots) {
    if (place !== node && place.isConnected) continue;
    chart.destroy();
    plots.delete(place);
  }
  const common = {
    width: node.clientWidth,
    legend: { show: false },
    padding: [mark == null ? 8 : 18, 26, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    hooks: {
      draw: [inInk(paint), inInk((chart, px) => drawAttackMark(chart, px, mark))],
      setCursor: [(chart) => showTip(chart, describe(chart))],
    },
  };
  plots.set(node, { key, chart: new uPlot({ ...common, ...options }, data, node) });
}

/** A hook that calls `paint` with the chart and the size of a pixel, and with the page's ink and font at hand. */
const inInk = (paint) => (chart) => {
  const [ink, px] = [colourOf("ink"), uPlot.pxRatio];
  chart.ctx.save();
  Object.assign(chart.ctx, { strokeStyle: ink, fillStyle: ink, lineWidth: px, font: FONT.replace("11", 11 * px) });
  Object.assign(chart.ctx, { textAlign: "left", textBaseline: "bottom" });
  paint(chart, px);
  chart.ctx.restore();
};

function axis(more) {
  const grid = { stroke: colourOf("line"), width: 1 };
  return { stroke: colourOf("soft"), font: FONT, grid, ticks: { show: false }, gap: 4, ...more };
}

function roundAxis() {
  const incrs = Array.from({ length: 30 }, (_, k) => [1, 2, 5][k % 3] * 10 ** Math.floor(k / 3));
  const values = (_, ticks) => ticks.map((tick) => (tick ? whole(tick) : "round"));
  return axis({ incrs, values, size: 25, gap: 8, space: 64, grid: { show: false } });
}

function showTip(chart, text) {
  const tip = byId("tip");
  if (!text && tip.owner !== chart) return;
  Object.assign(tip, { hidden: !text, textContent: text, owner: chart });
  if (!text) return;
  const area = chart.over.getBoundingClientRect();
  const left = Math.min(area.left + chart.cursor.left + 12, innerWidth - tip.offsetWidth - 20);
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.max(0, area.top + chart.cursor.top - tip.offsetHeight - 10)}px`;
}

/** A finger never leaves a chart as a mouse does, so its cursor is put away for it. */
function hideTip() {
  const { hidden, owner } = byId("tip");
  if (!hidden) owner.setCursor({ left: -10, top: -10 });
  byId("tip").hidden = true;
}

/** Each line's nearest point to the cursor: lines need not have their points at the same rounds. */
function describeLines(chart) {
  const { idx, left } = chart.cursor;
  if (idx == null || left < 0) return "";
  const lines = chart.series.slice(1).map(({ label }, k) => {
    const y = chart.data[k + 1];
    let step = 0;
    while (step < 50 && (y[idx - step] ?? y[idx + step]) == null) step++;
    return `${label}: ${number(y[idx - step] ?? y[idx + step], 4)}`;
  });
  return [`round ${whole(chart.data[0][idx])}`, ...lines].join("\n");
}

/** A dashed line across the chart, such as a threshold. */
function drawLevel(chart, px, { value, label }) {
  const { ctx, bbox } = chart;
  const y = Math.round(chart.valToPos(value, "y", true));
  ctx.setLineDash([4 * px, 3 * px]);
  ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
  ctx.fillText(label, bbox.left + 4 * px, y < bbox.top + 8 * px ? y + 14 * px : y - 2 * px);
}

/** In a test run, the last round before the planted attackers begin. */
const attackMark = ({ job }) => (job.attackers.length && job.attack_from > 1 ? job.attack_from - 1 : null);

function drawAttackMark(chart, px, round) {
  if (round == null || round > chart.scales.x.max) return;
  const { ctx, bbox } = chart;
  const x = Math.round(chart.valToPos(round, "x", true));
  const late = x > bbox.left + bbox.width / 2;
  ctx.fillRect(x - px, bbox.top - 14 * px, px, bbox.height + 14 * px);
  ctx.textAlign = late ? "right" : "left";
  ctx.fillText("attack starts", x + (late ? -5 : 4) * px, bbox.top - 3 * px);
}

function valueRange(values, log) {
  const low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const high = values.reduce((a, b) => Math.max(a, b), values[0] ?? 1);
  if (log) return [10 ** Math.floor(Math.log10(low)), 10 ** Math.ceil(Math.log10(high))];
  const margin = 0.08 * (high - low || Math.abs(high) || 1);
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

function powersOfTen(_, __, low, high) {
  const [first, last] = [low, high].map((end) => Math.round(Math.log10(end)));
  const stride = Math.ceil((last - first) / 5) || 1;
  const length = Math.floor((last - first) / stride) + 1;
  return Array.from({ length }, (_, k) => 10 ** (first + k * stride));
}

/**
 * Lines `{label, colour, x, y}` over the rounds up to `last`, perhaps with a `level` and a `mark`.
 * The scale is logarithmic where positive values span a factor of 50.
 */
function drawLines(node, lines, { last, level, mark, range, height = 150 }) {
  const drawable = (y) => y && clamp(y, -LARGEST_DRAWN, LARGEST_DRAWN);
  const tables = lines.map(({ x, y }) => [x, y.map(drawable)]);
  const values = [...tables.flatMap(([, y]) => y), level?.value].filter((y) => y != null);
  const [low, high] = range ?? [Math.min(...values), Math.max(...values)];
  const log = low > 1e-20 && high > 50 * low;
  node.ranges = { x: [0, Math.max(last, 1)], y: range ?? valueRange(values, log) };
  const ticks = (_, splits) => splits.map((tick) => number(tick, 4));
  plot(node, {
    shape: [lines.map(({ label, colour }) => [label, colour]), log, level],
    data: uPlot.join(tables),
    paint: (chart, px) => level && drawLevel(chart, px, level),
    describe: describeLines,
    mark,
    height,
    scales: {
      x: { time: false, range: () => node.ranges.x },
      y: { distr: log ? 3 : 1, range: () => node.ranges.y },
    },
    axes: [
      roundAxis(),
      axis({ values: ticks, size: 52, space: 24, ...(log && { splits: powersOfTen, filter: (_, all) => all }) }),
    ],
    series: [
      {},
      ...lines.map(({ label, colour }) => ({
        label,
        stroke: colourOf(colour),
        width: 1.6,
        spanGaps: true,
        points: { show: (chart) => chart.data[0].length < 3, fill: colourOf(colour) },
      })),
    ],
  });
}

const lineChart = (selector, lines, options) => chart(selector, (node) => drawLines(node, lines, options));
