// The chosen worker: what the master holds against it, and the list of all exclusions.

const MOST_HOLDOUT_METRICS = 8;
const SMALLEST_RATIO = 0.01;
const LARGEST_RATIO = 1000;
/** Above this a test is explained in full; below, only on hovering. */
const NOTABLE_RATIO = 0.5;

/** Whom to show until the reader chooses: one that is excluded, or was, or is most often amiss. */
function mostNotable(workers) {
  const amiss = ({ rounds }) => TROUBLES.reduce((sum, state) => sum + (rounds[state] ?? 0), 0);
  return (
    workers.find(({ state }) => state === "excluded") ??
    workers.find(({ exclusions }) => exclusions) ??
    workers.reduce((worst, worker) => (amiss(worker) > amiss(worst) ? worker : worst))
  );
}

function spellText({ round, until }) {
  return `in round ${whole(round)}${until == null ? "" : `, readmitted in round ${whole(until)}`}`;
}

/** Honest workers are clipped now and then; this one, in over a quarter of a fair number of rounds. */
function oftenClipped({ state, rounds: { clipped = 0, trusted = 0 } }) {
  return (state === "clipped" || state === "trusted") && clipped >= 10 && 3 * clipped > trusted;
}

function tallyText(rounds) {
  const troubles = TROUBLES.filter((state) => rounds[state] && state !== "excluded");
  const tally = troubles.map((state) => `${state} in ${count(rounds[state], "round")}`);
  return tally.length ? `It was ${tally.join(", ")}.` : "";
}

function verdict(worker) {
  const spell = worker.spells.at(-1);
  return [
    spell ? bold(`Excluded ${spellText(spell)}: `) : bold("Never excluded. "),
    spell && `${spell.reason}. `,
    worker.exclusions > 1 &&
      `It has been excluded ${whole(worker.exclusions)} times, first in round ${whole(worker.spells[0].round)}. `,
    worker.state === "unusual" && `Unusual, and not accused: ${worker.unusual}. `,
    tallyText(worker.rounds),
  ];
}

function drawTests(run, worker, { round, x, tests }) {
  byId("evidence-part").hidden = !tests.length;
  if (!tests.length) return;
  const then = worker.spells.at(-1)?.evidence;
  const rows = tests.map(({ name, value }) => [name, value, then?.[name], run.tests[name]]);
  fill("tests", rows, () =>
    rows.flatMap(([name, value, earlier, meaning], k) => [
      el("span", { title: meaning ? `Tests whether ${meaning}.` : "" }, swatch(seriesColour(k)), name),
      bar(value / (1 + value), value > 1 ? "excluded" : "absent"),
      el("b", { className: value > 1 ? "over" : "" }, value == null ? "–" : `${number(value)}×`),
      (value > NOTABLE_RATIO || earlier > NOTABLE_RATIO) &&
        el(
          "p",
          { className: "hint" },
          meaning && `Tests whether ${meaning}. `,
          earlier != null && `${number(earlier)}× when excluded.`,
        ),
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
    const rest = others.length > 0 && `; the others ${span}, median ${number(median(others))}`;
    if (own == null) return [el("h3", {}, `${name}: none from this worker`, rest)];
    return [el("h3", {}, `${name} `, bold(number(own)), rest), strip(own, others)];
  });
  const title = "What it reports on its own held-out rows (a worker can lie here too):";
  return parts.length ? [el("p", { className: "hint" }, title), ...parts] : [];
}

function drawWorker(run, worker, evidence) {
  const options = run.workers.map(({ name }) => name);
  fill("picker", options, () => options.map((name) => el("option", { value: name }, name)));
  if (byId("picker").value !== worker.name) byId("picker").value = worker.name;
  fill("worker-state", worker.state, (state) => [pill(state)]);
  fill("verdict", { ...worker, cells: null, evidence: null }, verdict);
  drawTests(run, worker, evidence);
  fill("holdout", [run.holdout, run.workers.indexOf(worker)], holdout);
}

function exclusionsHint({ job, workers }) {
  const accused = workers.filter(({ exclusions }) => exclusions).map(({ name }) => name);
  if (!job.attackers.length) return accused.length ? "" : "Nobody has been excluded.";
  const caught = job.attackers.filter((name) => accused.includes(name)).length;
  const wronged = accused.length - caught;
  return (
    `This run is a test with ${count(job.attackers.length, "planted attacker")}; the master is not told who. ` +
    `Excluded at some time: ${whole(caught)} of them, and ${wronged ? count(wronged, "other worker") : "no other worker"}.`
  );
}

function drawExclusions(run, choose) {
  const planted = new Set(run.job.attackers);
  const since = ({ spells }) => spells[0]?.round ?? run.round + 1;
  const accused = run.workers
    .filter(({ name, exclusions }) => exclusions || planted.has(name))
    .map(({ name, spells, exclusions, rounds }) => ({ name, spells, exclusions, tally: !exclusions && tallyText(rounds) }))
    .sort((a, b) => since(a) - since(b));
  const row = ({ name, spells, exclusions, tally }) =>
    el(
      "li",
      {},
      el("button", { onclick: () => choose(name, true) }, name),
      " ",
      planted.has(name) && pill("planted attacker"),
      ...spells.map((spell) => el("p", {}, `Excluded ${spellText(spell)}: ${spell.reason}.`)),
      !exclusions && el("p", {}, `Never excluded. ${tally}`),
      exclusions > spells.length && el("p", {}, `And ${count(exclusions - spells.length, "more time")}.`),
    );
  say("exclusions-hint", exclusionsHint(run));
  fill("exclusions", [accused, run.job.attackers], () => accused.map(row));
}
