// The table by site: rows, weight, metrics on held-out rows, and the privacy spent.

function sitesCard(run, choose) {
  const [titles, ...sites] = run.sites;
  if (!titles) return null;
  const marked = new Map(run.workers.map(({ name, state }) => [name, ["excluded", "unusual", "left"].includes(state) && pill(state)]));
  // A keyboard chooses with the picker, and need not pass through every site on its way there.
  const button = (name) => el("button", { onclick: () => choose(name), tabindex: "-1" }, name);
  const row = ([name, ...cells]) => ({ cells: [[button(name), " ", marked.get(name)], ...cells] });
  return card("sites", "Each site", [
    el("div.scroll", { tabindex: "0" }, table("sites", titles, sites.map(row))),
    hint(
      "Rows and metrics are as each site reports them. Its weight is its share of a step, before the defense has judged it. ",
      titles.includes("doubt") && "Doubt is how much less than others it agrees with the trusted rows: past 1, it counts for under half. ",
      run.spent && `ε is the privacy that it says it has spent, at δ ≤ ${number(run.spent.delta)}. `,
      run.sampled_round < run.round && el("span#sites-round", `The table is that of round ${whole(run.sampled_round)}.`),
    ),
    el("p#weighting.hint", run.weighting_note && [bold("Weights: "), withFlags(run.weighting_note), "."]),
  ]);
}
