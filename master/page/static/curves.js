// The model and the clock: metrics and constraints of all runs overlaid, a round's time, weights.

const PARTS = { wait: "waiting for workers", filter: "filtering", step: "stepping" };
const CONSTRAINTS_HINT =
  "A constraint is met while its excess over the limit, here as the trusted workers report it, is at most 0. Its multiplier λ is the price that the master puts on it.";

const legend = (id, items) => el(`ul#${id}-legend.legend`, items.map((item, k) => el("li", swatch(seriesColour(k)), item)));

/** A legend of the runs, and a titled chart for each of `charts`: `{title, value, note, lines, level}`. */
function chartGrid(id, charts, runs, shown) {
  const common = { last: Math.max(...runs.map(({ round }) => round)), mark: attackMark(shown), height: charts.length > 1 ? 150 : 170 };
  const isDrawn = ({ lines }) => lines.some(({ y }) => y.some((value) => value != null));
  const titled = ({ title, value, note, lines, level }) =>
    el("div", el("h3", `${title} `, bold(value), note), isDrawn({ lines }) && lineChart("div", lines, { ...common, level }));
  return [legend(id, runs.length > 1 ? runs.map(({ name }) => name) : []), el(`div#${id}.charts`, [...charts].sort((a, b) => isDrawn(a) - isDrawn(b)).map(titled))];
}

/** One chart from what `pick` finds in each run. */
function overlay(runs, shown, title, pick) {
  const lines = runs
    .map((run, k) => pick(run) && { ...pick(run), label: run.name ?? title, colour: seriesColour(k) })
    .filter(Boolean);
  return { title, lines, value: runs.length > 1 ? "" : number(pick(shown).value, 4) };
}

const intervalNote = ({ interval }) => interval && ` (95%: ${fromTo(...interval)})`;

function metricsCard(runs, shown) {
  const metrics = namesIn(runs, "metrics").map((name) => ({
    ...overlay(runs, shown, name, (run) => named(run.metrics, name)),
    note: runs.length === 1 && intervalNote(named(shown.metrics, name)),
    level: name === "excess_risk" && shown.bound != null ? { value: shown.bound, label: "bound" } : undefined,
  }));
  const told = el("p#metrics-hint.hint", sentences(...shown.notes));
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

/** A bar for each of `rows`, which are a name, a share and a text. */
const bars = (id, rows) => el(`div#${id}.bars`, rows.map(([name, share, text]) => [el("span", name), bar(share, "c0"), el("span", text)]));

function timeCard({ times, round, job }) {
  const total = times.wait + times.filter + times.step;
  const rows = Object.entries(PARTS).map(([part, name]) => [name, times[part] / total, `${number(times[part] / round)} ms`]);
  return card("time", "Where a round's time goes", bars("time", rows), job.pace && el("p#time-hint.hint", `Waiting includes the pause of --pace ${job.pace}.`));
}

function heaviestCard({ heaviest }) {
  const row = ([name, weight]) => [name, weight / heaviest[0][1], percent(weight)];
  return heaviest && card("heaviest", "Heaviest weights", bars("heaviest", heaviest.map(row)));
}
