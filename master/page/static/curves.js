// The model and the clock: metrics and constraints of all runs overlaid, a round's time, weights.

const PARTS = { wait: "waiting for workers", filter: "filtering", step: "stepping" };
const RETURNED_HINT = "The figures are those of the returned model; the curves follow each round's weights.";
const EXACT_HINT = "The model is fitted on all rows. The figures are of held-out rows, as scored by the fit without them.";
const CONSTRAINTS_HINT =
  "A constraint is met while its excess over the limit, here as the trusted workers report it, is at most 0. Its multiplier λ is the price that the master puts on it.";

const legend = (id, items) => el(`ul#${id}-legend.legend`, items.map((item, k) => el("li", swatch(seriesColour(k)), item)));

/** A legend of the runs, and a titled chart for each of `charts`: `{title, value, note, lines, level}`. */
function chartGrid(id, charts, runs, shown) {
  const common = { last: Math.max(...runs.map(({ round }) => round)), mark: attackMark(shown), height: charts.length > 1 ? 150 : 170 };
  const isDrawn = ({ lines }) => lines.some(({ y }) => y.some((value) => value != null));
  const titled = ({ title, value, note, lines, level }) =>
    el("div", { key: title }, el("h3", `${title} `, bold(value), note), isDrawn({ lines }) && lineChart("div", lines, { ...common, level }));
  return [legend(id, runs.length > 1 ? runs.map(({ name }) => name) : []), el(`div#${id}.charts`, [...charts].sort((a, b) => isDrawn(a) - isDrawn(b)).map(titled))];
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
    ? `These are over the rows that the trusted sites ${run.ratio === "hazard" ? "fitted" : "held out"}, with a cap on any one site.`
    : "These are medians of what the trusted workers report on rows that they held out.";
  return sentences(
    run.phase === "finished" && runs.length === 1 && (run.fit === "exact" ? run.ratio !== "hazard" && EXACT_HINT : RETURNED_HINT),
    run.figures_round && runs.length === 1 && `The figures are those of round ${whole(run.figures_round)}.`,
    run.best_round && `The model is that of round ${whole(run.best_round)}, the best.`,
    run.source === "workers" && fromWorkers,
    run.positive_class != null && `Recall and precision are of the class ${run.positive_class}.`,
    named(run.metrics, "calibration") && "Calibration is an error: lower is better.",
    run.bound != null && `Guaranteed, under the theorem's assumptions: the returned model's excess risk ≤ ${number(run.bound)}.`,
    ...(run.metrics_notes ?? []).map((note) => `Note: ${note}.`),
    run.bound_note && `Note: ${run.bound_note}.`,
  );
}

function metricsCard(runs, shown) {
  const metrics = namesIn(runs, "metrics").map((name) => ({
    ...overlay(runs, shown, name, (run) => named(run.metrics, name)),
    note: runs.length === 1 && intervalText(shown, name),
    level: name === "excess_risk" && shown.bound != null ? { value: shown.bound, label: "bound" } : undefined,
  }));
  const told = el("p#metrics-hint.hint", metricsHint(runs, shown));
  return metrics.length && card("metrics", "How well the model learns", chartGrid("metrics", metrics, runs, shown), told);
}

function constraintsCard(runs, shown) {
  const constraints = namesIn(runs, "constraints").flatMap((name) => [
    {
      ...overlay(runs, shown, `${name}: excess`, (run) => named(run.constraints, name)?.excess),
      level: { value: 0, label: "limit" },
    },
    overlay(runs, shown, `${name}: λ`, (run) => named(run.constraints, name)?.multiplier),
  ]);
  return constraints.length && card("constraints", "Constraints", hint(CONSTRAINTS_HINT), chartGrid("constraints", constraints, runs, shown));
}

function timeCard({ times, round, job }) {
  const parts = Object.keys(PARTS);
  const total = parts.reduce((sum, part) => sum + times[part].value, 0);
  const mean = (part) => `${number(times[part].value)} ms (${Math.round((100 * times[part].value) / total)}%)`;
  const lines = parts.map((part, k) => ({ ...times[part], label: `${PARTS[part]}, ms`, colour: seriesColour(k) }));
  return card("time", "Where a round's time goes", [
    legend("time", parts.map((part) => [`${PARTS[part]} `, bold(mean(part))])),
    lineChart("div#time", lines, { last: round, height: 130 }),
    job.pace && el("p#time-hint.hint", `Waiting includes the pause of --pace ${job.pace}.`),
  ]);
}

function heaviestCard({ heaviest }) {
  const row = ([name, weight]) => [el("span", name), bar(weight / heaviest[0][1], "c0"), el("span", percent(weight))];
  return heaviest && card("heaviest", "Heaviest weights", el("div#heaviest.bars", heaviest.map(row)));
}
