// Several runs in one table, with the best value of each metric marked.

const SHOWN_DIGITS = 4;

/** The runs that have the best value of a metric. None if they are all alike, or cannot be ranked. */
function bestRuns(runs, name) {
  const entries = runs
    .map((run) => ({ run, ...named(run.metrics, name) }))
    .filter(({ run, value, better }) => better && value != null && !run.trouble?.diverged_in);
  if (new Set(runs.map(({ job }) => job.problem)).size > 1) return [];
  const score = ({ value, better }) => (better === "lower" ? -1 : 1) * Number(value.toPrecision(SHOWN_DIGITS));
  const top = Math.max(...entries.map(score));
  const best = entries.filter((entry) => score(entry) === top).map(({ run }) => run);
  return best.length < runs.filter((run) => named(run.metrics, name)).length ? best : [];
}

function ranking(runs, best) {
  const wins = runs
    .map((run) => [run, [...best].filter(([, winners]) => winners.includes(run)).map(([metric]) => metric)])
    .filter(([, metrics]) => metrics.length);
  const told = ([{ name, declining }, metrics]) => [
    bold(name),
    ` has the best ${listed(metrics)}${declining ? ", but its model got worse" : ""}. `,
  ];
  if (wins.length) return wins.sort((a, b) => b[1].length - a[1].length).flatMap(told);
  return ["No run is marked as the best: their problems differ, their values are alike, or it is not known which way a metric should go."];
}

function comparison(runs, shown, chooseRun) {
  const best = new Map(namesIn(runs, "metrics").map((name) => [name, bestRuns(runs, name)]));
  const titles = ["run", ...best.keys(), "state", "defense", "test attack", "rounds", "excluded"];
  const value = (run, [name, winners]) => {
    const text = number(named(run.metrics, name)?.value, SHOWN_DIGITS);
    return winners.includes(run) ? el("b.best", text, " ", el("small", "best")) : text;
  };
  const row = (run, k) => ({
    "aria-current": run === shown,
    cells: [
      el("button", { onclick: () => chooseRun(run.name) }, swatch(seriesColour(k)), run.name),
      ...[...best].map((metric) => value(run, metric)),
      run.trouble?.diverged_in ? "diverged" : run.phase + (run.declining ? ", got worse" : ""),
      run.job.defense,
      run.job.attackers.length ? `${run.job.attack} by ${run.job.attackers.length}` : "none",
      whole(run.round) + (run.round === run.job.rounds ? "" : ` of ${whole(run.job.rounds)}`),
      `${whole(run.workers.filter(({ state }) => state === "excluded").length)} of ${whole(run.workers.length)}`,
    ],
  });
  const fair = "Runs compare fairly only on the same data. The curves overlay all of them. Choose one for the rest of the page.";
  const compared = el("div.scroll", table("runs", titles, runs.map(row)));
  return el("section#comparison.card", el("h2", "Runs compared"), el("p#ranking", ranking(runs, best)), compared, hint(fair));
}
