// The chosen worker: what the master holds against it, and the list of all exclusions.

const MOST_HOLDOUT_METRICS = 8;
const SMALLEST_RATIO = 0.01;

/** Whom to show until the reader chooses. The one `before` stays unless another is in graver trouble. */
function mostNotable(workers, before) {
  const [worst, shown] = [byTrouble(workers)[0], named(workers, before)];
  return shown && (holdsSelection("verdict") || gravity(shown) >= gravity(worst)) ? shown : worst;
}

function ratioText(ratio) {
  if (ratio == null) return "–";
  return ratio > 0 && ratio < SMALLEST_RATIO ? `< ${SMALLEST_RATIO}×` : `${number(ratio)}×`;
}

function testsPart(run, worker) {
  const spell = worker.spells.at(-1);
  const row = ({ name, reason, ratios: { [worker.row]: ratio = null } }, k) => [
    el("span", swatch(seriesColour(k)), name),
    bar(ratio / (1 + ratio), ratio > 1 ? "excluded" : "absent"),
    el(ratio > 1 ? "b.over" : "b", ratioText(ratio)),
    hint(reason && `If past the mark, ${reason}. `, spell?.test === name && spell.ratio && bold("This test excluded it.")),
  ];
  const lines = run.tests.map(({ name, x, peaks }, k) => ({ label: name, colour: seriesColour(k), x, y: peaks[worker.row] }));
  return lines.length && [
    hint(`Each test against its threshold (the mark), in round ${whole(run.sampled_round)} and, below, over the run:`),
    el("div#tests.bars", run.tests.map(row)),
    lineChart("div#evidence", lines, { last: run.round, level: { value: 1, label: "threshold" }, span: [SMALLEST_RATIO, 10], height: 140 }),
  ];
}

function holdout(metrics, { row }) {
  const parts = metrics.slice(0, MOST_HOLDOUT_METRICS).map(({ name, values }) => {
    const others = values.filter((value, k) => k !== row && value != null);
    return el("h3", `${name} `, bold(number(values[row])), others.length && `; the others ${fromTo(Math.min(...others), Math.max(...others))}`);
  });
  return parts.length && el("div#holdout", hint("What it reports of the model on its own rows (a worker can lie here too):"), parts);
}

/** Without a `worker`, the address has asked for a name that the run lacks. */
function workerCard(run, worker, asked, choose) {
  const names = [...(worker ? [] : [""]), ...run.workers.map(({ name }) => name)];
  const options = names.map((name) => el("option", { value: name }, name || "choose a worker"));
  const picker = el("select#picker", { onchange: ({ target }) => choose(target.value) }, options);
  const state = el("span#worker-state", worker && pill(stateName(run, worker.state)));
  const title = [el("label", { for: "picker" }, "The evidence on"), " ", picker, " ", state];
  if (!worker) return card("worker", title, el("p#no-worker.missing", `There is no such worker in this run: ${asked}.`));
  return card("worker", title, explanation(run, worker), testsPart(run, worker), holdout(run.holdout, worker));
}

function exclusionsHint({ job, workers, trouble }) {
  const accused = workers.filter(({ exclusions }) => exclusions).map(({ name }) => name);
  const diverged = workers.some(gravity) && trouble?.diverged_in && "Training diverged, which makes honest workers disagree.";
  if (!job.attackers.length) return sentences(!accused.length && "Nobody has been excluded.", diverged);
  const caught = job.attackers.filter((name) => accused.includes(name)).length;
  const wronged = accused.length - caught;
  return sentences(
    diverged,
    `This run is a test with ${count(job.attackers.length, "planted attacker")}; the master is not told who.`,
    `Excluded at some time: ${whole(caught)} of them, and ${wronged ? count(wronged, "other worker") : "no other worker"}.`,
  );
}

function spellText({ round, until, reason }) {
  return `Excluded in round ${whole(round)}${until == null ? "" : `, readmitted in round ${whole(until)}`}: ${reason}.`;
}

function exclusionsCard(run, choose) {
  const planted = new Set(run.job.attackers);
  const since = ({ spells }) => spells[0]?.round ?? run.round + 1;
  const doubt = (worker) => (worker.state === "unusual" ? ", but unusual" : oftenClipped(worker) ? ", but often clipped" : "");
  const troubled = run.workers.filter((worker) => gravity(worker) || worker.state === "left" || planted.has(worker.name)).sort((a, b) => since(a) - since(b));
  const row = (worker) => {
    const { name, spells, exclusions } = worker;
    return el("li", { "data-worker": name }, [
      [el("button", { onclick: () => choose(name) }, name), " ", planted.has(name) && pill("planted attacker")],
      spells.map((spell) => el("p", spellText(spell))),
      !exclusions && el("p", `Never excluded${doubt(worker)}.`),
      exclusions > spells.length && el("p", `And ${count(exclusions - spells.length, "more time")}.`),
      worker.gone && el("p", `It ${departure(worker)}.`),
    ]);
  };
  return card("exclusions", "Exclusions and doubts", hint(exclusionsHint(run)), el("ul#exclusions.rows.scroll", troubled.map(row)));
}
