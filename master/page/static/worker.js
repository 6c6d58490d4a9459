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

function drawTests(run, worker, evidence) {
  say("evidence-gone", !evidence && Object.keys(run.tests).length ? GONE : "");
  byId("evidence-part").hidden = !evidence?.tests.length;
  if (!evidence?.tests.length) return;
  const { round, x, tests } = evidence;
  const spell = worker.spells.at(-1);
  const rows = tests.map(({ name, value }) => [name, value, spell?.test === name && spell.ratio, run.tests[name]]);
  fill("tests", rows, () =>
    rows.flatMap(([name, value, earlier, meaning], k) => [
      el("span", {}, swatch(seriesColour(k)), name),
      bar(value / (1 + value), value > 1 ? "excluded" : "absent"),
      el("b", { className: value > 1 ? "over" : "" }, ratioText(value)),
      el("p", { className: "hint" }, meaning && `If past the mark, ${meaning}. `, earlier && bold("This test excluded it.")),
    ]),
  );
  say("tests-hint", `Each test against its threshold (the mark), in round ${whole(round)} and, below, over the run:`);
  const limited = (y) => (y == null ? y : Math.max(SMALLEST_RATIO, Math.min(LARGEST_RATIO, y)));
  const lines = tests.map(({ name, y }, k) => ({ label: name, colour: seriesColour(k), x, y: y.map(limited) }));
  const range = valueRange([SMALLEST_RATIO, 10, ...lines.flatMap(({ y }) => y).filter(Boolean)], true);
  const level = { value: 1, label: "threshold" };
  lineChart(byId("evidence"), lines, { last: run.round, level, range, height: 140 });
}

/** The others' values as dots on a line, and this worker's as a large one. */
function strip(own, others) {
  const [low, high] = [Math.min(own, ...others), Math.max(own, ...others)];
  const dots = (values) => values.map((v) => `M${high > low ? (100 * (v - low)) / (high - low) : 50} 5h0`).join("");
  const make = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    return node;
  };
  const svg = make("svg", { class: "strip", viewBox: "0 0 100 10", preserveAspectRatio: "none" });
  const paths = { axis: "M0 5h100", others: dots(others), own: dots([own]) };
  svg.append(...Object.entries(paths).map(([kind, d]) => make("path", { class: kind, d })));
  return svg;
}

function holdout([metrics, row]) {
  const parts = metrics.slice(0, MOST_HOLDOUT_METRICS).flatMap(({ name, values }) => {
    const [own, others] = [values[row], values.filter((value, k) => k !== row && value != null)];
    const span = `${number(Math.min(...others))} to ${number(Math.max(...others))}`;
    const middle = number(median(others));
    const rest = others.length > 1 ? `; the others ${span}, median ${middle}` : others.length && `; the other ${middle}`;
    if (own == null) return [el("h3", {}, `${name}: none from this worker`, rest)];
    return [el("h3", {}, `${name} `, bold(number(own)), rest), strip(own, others)];
  });
  const title = "What it reports on its own held-out rows (a worker can lie here too):";
  return parts.length ? [el("p", { className: "hint" }, title), ...parts] : [];
}

/** Without a `worker`, the address has asked for a name that the run lacks. */
function drawWorker(run, worker, evidence, asked) {
  const options = [...(worker ? [] : [""]), ...run.workers.map(({ name }) => name)];
  fill("picker", options, () => options.map((name) => el("option", { key: name, value: name }, name || "choose a worker")));
  if (byId("picker").value !== (worker?.name ?? "")) byId("picker").value = worker?.name ?? "";
  const state = worker && stateName(run, worker.state);
  fill("worker-state", state ?? "", () => [state && pill(state)]);
  say("no-worker", worker ? "" : `There is no such worker in this run: ${asked}.`);
  byId("worker-part").hidden = !worker;
  if (!worker) {
    byId("verdict").subject = null;
    return say("verdict", "");
  }
  drawExplanation(run, worker);
  drawTests(run, worker, evidence);
  fill("holdout", [run.holdout, run.workers.indexOf(worker)], holdout);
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

function spellText({ round, until, plain }) {
  return `Excluded in round ${whole(round)}${until == null ? "" : `, readmitted in round ${whole(until)}`}: ${plain}.`;
}

function drawExclusions(run, choose) {
  const planted = new Set(run.job.attackers);
  const since = ({ spells }) => spells[0]?.round ?? run.round + 1;
  const doubt = (worker) => (worker.state === "unusual" ? ", but unusual" : oftenClipped(worker) ? ", but often clipped" : "");
  const troubled = run.workers
    .filter((worker) => gravity(worker) || planted.has(worker.name))
    .map((worker) => ({ name: worker.name, spells: worker.spells, exclusions: worker.exclusions, doubt: doubt(worker) }))
    .sort((a, b) => since(a) - since(b));
  const row = ({ name, spells, exclusions, doubt }) =>
    el(
      "li",
      { key: name },
      el("button", { onclick: () => choose(name) }, name),
      " ",
      planted.has(name) && pill("planted attacker"),
      ...spells.map((spell) => el("p", {}, spellText(spell))),
      !exclusions && el("p", {}, `Never excluded${doubt}.`),
      exclusions > spells.length && el("p", {}, `And ${count(exclusions - spells.length, "more time")}.`),
    );
  say("exclusions-hint", exclusionsHint(run));
  fill("exclusions", [troubled, run.job.attackers], () => troubled.map(row));
}
