// Several runs in one table: their metrics, the best of each, and the settings that differ.

/** Where a metric has no interval, values within this share of the best tie with it. */
const TIE = 0.01;
const UNRANKED =
  "No run is called the best, since they were not measured on the same rows: their problems, targets or held-out rows differ. To rank runs of one problem, give them the same --test-data, or the same --seed and workers.";

/** The best run by a metric, and those whose values lie within its interval. None if it is not known which way is better. */
function bestRuns(runs, name) {
  const entries = runs
    .map((run) => ({ run, ...named(run.metrics, name) }))
    .filter(({ run, value, better }) => better && value != null && !run.trouble?.diverged_in)
    .sort((a, b) => (a.better === "lower" ? 1 : -1) * (a.value - b.value));
  if (!entries.length || runs.filter((run) => named(run.metrics, name)).length < 2) return [];
  const [{ run, value, interval }] = entries;
  const [low, high] = interval ?? [value - TIE * Math.abs(value), value + TIE * Math.abs(value)];
  return entries.filter((other) => other.run === run || (low <= other.value && other.value <= high)).map(({ run }) => run);
}

function ranking(runs, best) {
  const leaders = (metric) => runs.filter((run) => best.get(metric).includes(run));
  const groups = Map.groupBy([...best.keys()].filter((metric) => best.get(metric).length), (metric) => listed(leaders(metric).map(({ name }) => name)));
  const told = ([names, metrics]) => {
    const [first, second] = leaders(metrics[0]);
    return [bold(names), second ? " tie in " : " has the best ", listed(metrics), !second && first.declining && ", but its model got worse", ". "];
  };
  return groups.size ? [...groups].map(told) : "No run is called the best, since it is not known which way their metrics should go.";
}

function comparison(runs, shown, chooseRun) {
  const isFair = runs.every(({ basis }) => basis === 0);
  const best = new Map(namesIn(runs, "metrics").map((name) => [name, isFair ? bestRuns(runs, name) : []]));
  const value = (run, [name, winners]) => {
    const [text, ends] = [number(named(run.metrics, name)?.value, 4), named(run.metrics, name)?.interval];
    const mark = winners.includes(run) && (winners.length > 1 ? el("b.tie", text, " tie") : el("b.best", text, " best"));
    return [mark || text, ends && el("small", fromTo(...ends))];
  };
  const row = (run, k) => ({
    "aria-current": run === shown,
    cells: [
      el("button", { onclick: () => chooseRun(run.name) }, swatch(seriesColour(k)), run.name),
      ...[...best].map((metric) => value(run, metric)),
      run.trouble?.diverged_in ? "diverged" : run.phase + (run.declining ? ", got worse" : ""),
      whole(run.round),
      `${whole(run.workers.filter(isExcluded).length)} of ${whole(run.workers.length)}`,
      ...Object.values(run.differences),
    ],
  });
  const titles = ["run", ...best.keys(), "state", "rounds", "excluded", ...Object.keys(shown.differences)];
  return el("section#comparison.card", [
    el("h2", "Runs compared"),
    el("p#ranking", isFair ? ranking(runs, best) : withFlags(UNRANKED)),
    el("div.scroll", table("runs", titles, runs.map(row))),
    hint("A value ties with the best if it lies within the best's 95% interval, or else within 1%. The flags are those that differ. The curves overlay all runs; choose one for the rest of the page."),
  ]);
}
