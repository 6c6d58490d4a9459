// The chosen worker: what the master holds against it, and the list of all exclusions.

const MOST_HOLDOUT_METRICS = 8;
const SMALLEST_RATIO = 0.01;
const LARGEST_RATIO = 1000;
const GONE =
  "This page did not fetch this worker's tests before the master went. byzmd report, on the run's folder, has them.";

/** Whom to show until the reader chooses. The one `before` stays unless another is in graver trouble. */
function mostNotable(workers, before) {
  const [worst, shown] = [byTrouble(workers)[0], named(workers, before)];
  return shown && (holdsSelection("verdict") || gravity(shown) >= gravity(worst)) ? shown : worst;
}

function ratioText(ratio) {
  if (ratio == null) return "–";
  return ratio > 0 && ratio < SMALLEST_RATIO ? `< ${SMALLEST_RATIO}×` : `${number(ratio)}×`;
}

function testsPart(run, worker, evidence) {
  if (!evidence) return Object.keys(run.tests).length && el("p#evidence-gone.missing", GONE);
  const { round, x, tests } = evidence;
  if (!tests.length) return null;
  const spell = worker.spells.at(-1);
  const row = ({ name, value }, k) => [
    el("span", swatch(seriesColour(k)), name),
    bar(value / (1 + value), value > 1 ? "excluded" : "absent"),
    el(value > 1 ? "b.over" : "b", ratioText(value)),
    hint(run.tests[name] && `If past the mark, ${run.tests[name]}. `, spell?.test === name && spell.ratio && bold("This test excluded it.")),
  ];
  const limited = (y) => (y == null ? y : clamp(y, SMALLEST_RATIO, LARGEST_RATIO));
  const lines = tests.map(({ name, y }, k) => ({ label: name, colour: seriesColour(k), x, y: y.map(limited) }));
  const range = valueRange([SMALLEST_RATIO, 10, ...lines.flatMap(({ y }) => y).filter(Boolean)], true);
  return [
    hint(`Each test against its threshold (the mark), in round ${whole(round)} and, below, over the run:`),
    el("div#tests.bars", tests.map(row)),
    lineChart("div#evidence", lines, { last: run.round, level: { value: 1, label: "threshold" }, range, height: 140 }),
  ];
}

/** The others' values as dots on a line, and this worker's as a large one. */
function strip(own, others) {
  const [low, high] = [Math.min(own, ...others), Math.max(own, ...others)];
  const dots = (values) => values.map((v) => `M${high > low ? (100 * (v - low)) / (high - low) : 50} 5h0`).join("");
  const paths = Object.entries({ axis: "M0 5h100", others: dots(others), own: dots([own]) });
  return el("svg.strip", { viewBox: "0 0 100 10", preserveAspectRatio: "none" }, paths.map(([kind, d]) => el(`path.${kind}`, { d })));
}

function holdout(metrics, row) {
  const parts = metrics.slice(0, MOST_HOLDOUT_METRICS).flatMap(({ name, values }) => {
    const [own, others] = [values[row], values.filter((value, k) => k !== row && value != null)];
    const span = `${number(Math.min(...others))} to ${number(Math.max(...others))}`;
    const middle = number(median(others));
    const rest = others.length > 1 ? `; the others ${span}, median ${middle}` : others.length && `; the other ${middle}`;
    if (own == null) return [el("h3", `${name}: none from this worker`, rest)];
    return [el("h3", `${name} `, bold(number(own)), rest), strip(own, others)];
  });
  const title = "What it reports of the model on its own rows (a worker can lie here too):";
  return parts.length && el("div#holdout", hint(title), parts);
}

/** Without a `worker`, the address has asked for a name that the run lacks. */
function workerCard(run, worker, evidence, asked, choose) {
  const names = [...(worker ? [] : [""]), ...run.workers.map(({ name }) => name)];
  const options = names.map((name) => el("option", { key: name, value: name }, name || "choose a worker"));
  const picker = el("select#picker", { onchange: ({ target }) => choose(target.value) }, options);
  const state = el("span#worker-state", worker && pill(stateName(run, worker.state)));
  const title = [el("label", { for: "picker" }, "The evidence on"), " ", picker, " ", state];
  if (!worker) return card("worker", title, el("p#no-worker.missing", `There is no such worker in this run: ${asked}.`));
  return card("worker", title, explanation(run, worker), testsPart(run, worker, evidence), holdout(run.holdout, run.workers.indexOf(worker)));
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
    return el("li", { key: name }, [
      [el("button", { onclick: () => choose(name) }, name), " ", planted.has(name) && pill("planted attacker")],
      spells.map((spell) => el("p", spellText(spell))),
      !exclusions && el("p", `Never excluded${doubt(worker)}.`),
      exclusions > spells.length && el("p", `And ${count(exclusions - spells.length, "more time")}.`),
      worker.gone && el("p", `It ${departure(worker)}.`),
    ]);
  };
  return card("exclusions", "Exclusions and doubts", hint(exclusionsHint(run)), el("ul#exclusions.rows.scroll", troubled.map(row)));
}
