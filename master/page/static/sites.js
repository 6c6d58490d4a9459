// The table by site: rows, weight, metrics on held-out rows, and the privacy spent.

/** Whether the run's metrics are over the sites' rows taken together, and not medians of theirs. */
const isPooled = ({ source, intervals, sites }) =>
  source === "workers" && (Object.keys(intervals ?? {}).length > 0 || sites.some(({ held_out }) => held_out));

/** Each column that some site has a value for, as `{title, value, text}`. */
function siteColumns({ sites, job, ratio, workers, disagreement }) {
  const metrics = new Set(sites.flatMap((site) => Object.keys(site.metrics)));
  const columns = [
    { title: "rows", value: ({ rows }) => rows || null, text: whole },
    { title: "weight", value: ({ weight }) => weight, text: percent },
    { title: "held out", value: ({ held_out }) => (ratio === "hazard" ? null : held_out), text: whole },
    ...[...metrics].map((name) => ({ title: name, metric: true, value: (site) => entry(site.metrics, name), text: number })),
    { title: "doubt", value: ({ name }) => disagreement[workers.indexOf(named(workers, name))], text: ratioText },
    { title: "ε", value: ({ privacy }) => privacy?.epsilon, text: (spent) => number(spent) + (job.epsilon ? ` of ${number(job.epsilon)}` : "") },
  ];
  return columns.filter(({ value }) => sites.some((site) => value(site) != null));
}

function pooledRows(run, columns) {
  const row = (label, valueOf) => ({
    key: label,
    class: "total",
    cells: [label, ...columns.map(({ title, metric }) => (metric ? number(valueOf(title)) : ""))],
  });
  return [
    isPooled(run) && row("all trusted", (name) => named(run.metrics, name)?.value),
    run.uncapped && row("with no cap", (name) => entry(run.uncapped, name)),
  ].filter(Boolean);
}

function sitesCard(run, choose) {
  const columns = siteColumns(run);
  if (columns.every(({ title }) => title === "weight")) return null;
  const marked = new Map(run.workers.map(({ name, state }) => [name, ["excluded", "unusual", "left"].includes(state) && state]));
  // A keyboard chooses with the picker, and need not pass through every site on its way there.
  const row = (site) => ({
    key: site.name,
    cells: [
      [el("button", { onclick: () => choose(site.name), tabindex: "-1" }, site.name), " ", marked.get(site.name) && pill(marked.get(site.name))],
      ...columns.map(({ value, text }) => (value(site) == null ? "–" : text(value(site)))),
    ],
  });
  const titles = ["site", ...columns.map(({ title }) => title)];
  const deltas = run.sites.map(({ privacy }) => privacy?.delta).filter((delta) => delta != null);
  return card("sites", "Each site", [
    el("div.scroll", { tabindex: "0" }, table("sites", titles, [...pooledRows(run, columns), ...run.sites.map(row)])),
    hint(
      "Rows and metrics are as each site reports them. Its weight is its share of a step, before the defense has judged it. ",
      run.disagreement.length && "Doubt is how much less than others it agrees with the trusted rows: past 1×, it counts for under half. ",
      deltas.length && `ε is the privacy that it says it has spent, at δ ≤ ${number(Math.max(...deltas))}. `,
      run.sampled_round < run.round && el("span#sites-round", `The table is that of round ${whole(run.sampled_round)}.`),
    ),
    el("p#weighting.hint", run.weighting_note && [bold("Weights: "), withFlags(run.weighting_note), "."]),
  ]);
}
