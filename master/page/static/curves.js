// The model and the clock: metrics and constraints of all runs overlaid, a round's time, weights.

const PARTS = { wait: "waiting for workers", filter: "filtering", step: "stepping" };

/** A titled chart in `id` for each of `charts`: `{title, value, note, lines, level}`. */
function drawCharts(id, charts, runs, shown) {
  byId(`${id}-card`).hidden = !charts.length;
  const [last, mark] = [Math.max(...runs.map(({ round }) => round)), attackMark(shown)];
  fill(`${id}-legend`, runs.length > 1 ? runs.map(({ name }) => name) : [], (names) =>
    names.map((name, k) => el("li", {}, swatch(seriesColour(k)), name)),
  );
  const titles = charts.map(({ title }) => title);
  fill(id, titles, () => titles.map((key) => el("div", { key }, el("h3", {}), el("div", {}))));
  charts.forEach(({ title, value, note, lines, level }, k) => {
    const [heading, node] = byId(id).children[k].children;
    patch(heading, el("h3", {}, `${title} `, bold(value), note));
    lineChart(node, lines, { last, level, mark, height: charts.length > 1 ? 150 : 170 });
  });
}

/** One chart from what `pick` finds in each run. */
function overlay(runs, shown, title, pick) {
  const lines = runs
    .map((run, k) => pick(run) && { ...pick(run), label: run.name ?? title, colour: seriesColour(k) })
    .filter(Boolean);
  return { title, lines, value: runs.length > 1 ? "" : number(pick(shown).value, 4) };
}

function intervalText({ intervals }, name) {
  const ends = entry(intervals, name);
  return ends && ` (95%: ${number(ends[0])} to ${number(ends[1])})`;
}

function metricsHint(runs, run) {
  const fromWorkers = isPooled(run)
    ? "These are over the rows that the trusted sites held out, with a cap on any one site."
    : "These are medians of what the trusted workers report on rows that they held out.";
  return sentences(
    run.phase === "finished" &&
      runs.length === 1 &&
      "The figures are those of the returned model; the curves follow each round's weights.",
    run.figures_round && runs.length === 1 && `The figures are those of round ${whole(run.figures_round)}.`,
    run.best_round && `The model is that of round ${whole(run.best_round)}, the best.`,
    run.source === "workers" && fromWorkers,
    run.positive_class != null && `Recall and precision are of the class ${run.positive_class}.`,
    named(run.metrics, "calibration") && "Calibration is an error: lower is better.",
    run.bound != null && `Guaranteed, under the theorem's assumptions: the returned model's excess risk ≤ ${number(run.bound)}.`,
    run.bound_note && `Note: ${run.bound_note}.`,
  );
}

function drawModel(runs, shown) {
  const metrics = namesIn(runs, "metrics").map((name) => ({
    ...overlay(runs, shown, name, (run) => named(run.metrics, name)),
    note: runs.length === 1 && intervalText(shown, name),
    level: name === "excess_risk" && shown.bound != null ? { value: shown.bound, label: "bound" } : undefined,
  }));
  drawCharts("metrics", metrics, runs, shown);
  say("metrics-hint", metricsHint(runs, shown));
  const constraints = namesIn(runs, "constraints").flatMap((name) => [
    {
      ...overlay(runs, shown, `${name}: excess`, (run) => named(run.constraints, name)?.excess),
      level: { value: 0, label: "limit" },
    },
    overlay(runs, shown, `${name}: λ`, (run) => named(run.constraints, name)?.multiplier),
  ]);
  drawCharts("constraints", constraints, runs, shown);
}

function drawTime({ times, round, job }) {
  const parts = Object.keys(PARTS);
  const total = parts.reduce((sum, part) => sum + times[part].mean, 0);
  const means = parts.map((part) => `${number(times[part].mean)} ms (${Math.round((100 * times[part].mean) / total)}%)`);
  fill("time-legend", means, () =>
    parts.map((part, k) => el("li", {}, swatch(seriesColour(k)), `${PARTS[part]} `, bold(means[k]))),
  );
  const lines = parts.map((part, k) => ({ ...times[part], label: `${PARTS[part]}, ms`, colour: seriesColour(k) }));
  lineChart(byId("time"), lines, { last: round, height: 130 });
  say("time-hint", job.pace ? `Waiting includes the pause of --pace ${job.pace}.` : "");
}

function drawHeaviest({ heaviest }) {
  byId("heaviest-card").hidden = !heaviest;
  fill("heaviest", heaviest ?? [], (weights) =>
    weights.flatMap(([name, weight]) => [
      el("span", {}, name),
      bar(weight / weights[0][1], "c0"),
      el("span", {}, percent(weight)),
    ]),
  );
}
