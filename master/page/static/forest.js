// An exact fit's coefficients as forest plots: each site's own estimate, and that of all of them.

const MOST_FORESTS = 60;
const REACH = 1.96;
const FOREST_HINT =
  "For one unit of each column, with 95% intervals; the upright line is no effect. A site's own estimate is one Newton step from the shared one, and is missing where its rows cannot give one. A finding rests on a site without which its interval would include no effect, or it would move by over two standard errors. ";

/** One interval, on an axis from `from` to `to` that has a line at no effect. */
function whisker({ estimate, low, high }, [from, to], kind) {
  const place = (value) => 100 * clamp((value - from) / (to - from), 0, 1);
  return el("span", { class: `whisker ${kind}` }, [
    el("i.zero", { style: `left: ${place(0)}%` }),
    el("i.span", { style: `left: ${place(low)}%; width: ${place(high) - place(low)}%` }),
    from <= estimate && estimate <= to && el("i.dot", { style: `left: ${place(estimate)}%` }),
  ]);
}

function forest(row, excluded) {
  // A ratio gets enough digits to tell the ends of its interval apart, however near to 1 they are.
  const digits = clamp(1 - Math.floor(Math.log10(row.high - row.low || 1)), 3, 7);
  const shown = (value) => (row.class ? number(Math.exp(value), digits) : number(value));
  const title = el("h3", bold(row.name), row.reference && ` against ${row.reference}`, row.many && ` for ${row.class}`);
  if (row.se == null) return el("div", title, hint(row.note ?? shown(row.estimate)));
  const sites = row.sites.map(([name, [estimate, se]]) => ({ name, estimate, low: estimate - REACH * se, high: estimate + REACH * se }));
  // One small site's interval must not squeeze the others' into a point.
  const far = 6 * (row.high - row.low);
  const ends = sites.flatMap(({ low, high }) => [low, high]).map((end) => clamp(end, row.low - far, row.high + far));
  const axis = [Math.min(0, row.low, ...ends), Math.max(0, row.high, ...ends)];
  const line = (label, one, kind) => [
    el("span", { class: kind }, label),
    whisker(one, axis, kind),
    el("span", { class: kind }, `${shown(one.estimate)} (${shown(one.low)} to ${shown(one.high)})`),
  ];
  const kind = (name) => (excluded.includes(name) ? "over" : row.rests_on.includes(name) ? "rests" : "");
  const lines = [sites.map((site) => line(site.name, site, kind(site.name))), line("all", row, "all")];
  return el("div", title, el("div.bars", lines), row.rests_on.length && el("p.hint.rests", `Rests on ${listed(row.rests_on)}.`));
}

function forestCard({ coefficients, workers, ratio, job }) {
  const rows = coefficients.filter(({ name }) => name !== "intercept");
  const many = new Set(rows.map((row) => row.class)).size > 1;
  const excluded = workers.filter(({ state }) => state === "excluded").map(({ name }) => name);
  const title = ratio ? `${ratio === "odds" ? "Odds" : "Hazard"} ratios${many ? "" : ` for ${job.target} = ${rows[0]?.class}`}, by site` : "Coefficients, by site";
  const plots = rows.slice(0, MOST_FORESTS).map((row) => forest({ ...row, many }, excluded));
  const more = rows.length > MOST_FORESTS && `These are the first ${MOST_FORESTS}; byzmd summary prints them all.`;
  return rows.length && card("forest", title, el("div#forests", plots), hint(FOREST_HINT, more));
}

function survivalCard({ survival }) {
  if (!survival?.length) return null;
  const lines = survival.map((one, k) => ({ label: one.name, colour: seriesColour(k), x: one.times, y: one.survival }));
  const last = Math.max(...survival.map(({ times }) => times.at(-1)));
  const curves = lineChart("div#survival", lines, { last, unit: "time", span: [0, 1], height: 280, paths: uPlot.paths.stepped({ align: 1 }) });
  const names = survival.map(({ name, at_risk }) => `${name} (${count(at_risk[0], "row")})`);
  const how = "All trusted sites together, and adjusted for nothing. A site sends its times in runs of rows, rounded to two digits.";
  return card("survival", "Still without the event (Kaplan–Meier)", legend("survival", names), curves, hint(how));
}
