// The page as a whole. A report has its runs inside; the live page asks for its run every second.

const RETRY_MS = 1000;
/** An answer that takes this long is taken for none, until it comes. */
const OVERDUE_MS = 6000;
/** Longer than the first reading of a very long run takes. */
const PATIENCE_MS = 60_000;
const stored = JSON.parse(byId("data").textContent);
const page = { stored: Boolean(stored), runs: stored ?? [], ...readAddress(), draws: 0, evidence: new Map() };

/** The address ends in `#WORKER`, or for one of several runs in `#run=RUN&worker=WORKER`. */
function readAddress(before) {
  const hash = location.hash.slice(1);
  const fields = new URLSearchParams(hash.includes("=") ? hash : `worker=${hash}`);
  const chosen = fields.get("worker") ?? "";
  return { chosenRun: fields.get("run") ?? "", chosen, reveal: chosen && chosen !== before };
}

function writeAddress(run, worker) {
  const fields = new URLSearchParams({ run, ...(worker && { worker }) });
  location.replace(`#${page.runs.length > 1 ? fields : worker}`);
}

const shownRun = () => named(page.runs, page.chosenRun) ?? page.runs[0];

function choose(name) {
  if (name === page.chosen) revealWorker();
  else if (name) writeAddress(shownRun().name, name);
}

function revealWorker() {
  const { top } = byId("worker-card").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("worker-card").scrollIntoView();
  page.reveal = false;
}

function eventsCard({ events }) {
  const distinct = new Map(events.map((event) => [`${event.round} ${event.message}`, event]));
  const row = ([key, { round, message }]) => el("li", { key }, el("span", `round ${whole(round)} · `), message);
  return card("events", "Latest events", el("ul#events.rows.scroll", [...distinct].reverse().map(row)));
}

function panels(run, worker, evidence) {
  const left = [
    [mapCard(run, worker, choose), metricsCard(page.runs, run), sitesCard(run, choose)],
    [constraintsCard(page.runs, run), timeCard(run), heaviestCard(run), eventsCard(run)],
  ];
  const right = [workerCard(run, worker, evidence, page.chosen, choose), exclusionsCard(run, choose)];
  return el("div#panels", el("div.column", left), el("div.column", right));
}

/** The text at `path`, or false. */
function ask(path) {
  const overdue = setTimeout(update, OVERDUE_MS, { offline: true });
  const answer = fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) }).then((response) => response.ok && response.text());
  return answer.catch(() => false).finally(() => clearTimeout(overdue));
}

/** Once the master has gone, the evidence that was fetched before is all that there is. */
async function fetchEvidence(name) {
  const text = !page.offline && (await ask(`evidence.json?worker=${encodeURIComponent(name)}`));
  if (text) page.evidence.set(name, JSON.parse(text));
  return page.evidence.get(name);
}

async function draw() {
  const [run, turn] = [shownRun(), ++page.draws];
  if (!run) return;
  const [now, begun] = [condition(run, page.offline), run.round && run.workers.length];
  drawHeader(run, now, page.stored);
  const worker = begun && (page.chosen ? named(run.workers, page.chosen) : mostNotable(run.workers, page.shown));
  const evidence = worker && (worker.evidence ?? (await fetchEvidence(worker.name)));
  if (turn !== page.draws) return;
  page.shown = worker?.name;
  const unknownRun = page.stored && page.chosenRun && run.name !== page.chosenRun;
  const content = [
    page.runs.length > 1 && comparison(page.runs, run, (name) => writeAddress(name, page.chosen)),
    unknownRun && el("p#no-run.missing", `This report has no run named ${page.chosenRun}. It shows ${run.name}.`),
    summary(run, now),
    forestCard(run),
    survivalCard(run),
    run.survey && surveyCards(run),
    begun && panels(run, worker, evidence),
  ];
  patchChildren(document.querySelector("main"), el("main", content));
  for (const node of document.querySelectorAll(".chart")) node.draw(node);
  if (begun && byId("picker").value !== (page.shown ?? "")) byId("picker").value = page.shown ?? "";
  if (begun && page.reveal) revealWorker();
}

function update(change) {
  Object.assign(page, change);
  return draw();
}

/** The server sets the pace, unless it has gone. */
async function poll(before) {
  const text = await ask(before ? "run.json?later" : "run.json");
  if (text !== before || page.offline === Boolean(text)) await update({ offline: !text, runs: text ? [JSON.parse(text)] : page.runs }).catch(reportError);
  if (text) poll(text);
  else setTimeout(poll, RETRY_MS, text);
}

addEventListener("hashchange", () => update(readAddress(page.chosen)));
addEventListener("resize", draw);
addEventListener("scroll", hideTip);
addEventListener("pointerdown", hideTip);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
if (stored) draw();
else poll();
