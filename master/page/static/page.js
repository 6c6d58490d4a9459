// The page as a whole. A report has its runs inside; the live page asks for its run every second.

const RETRY_MS = 1000;
/** An answer that takes this long is taken for none, until it comes. */
const OVERDUE_MS = 6000;
/** Longer than the first reading of a very long run takes. */
const PATIENCE_MS = 60_000;
const stored = JSON.parse(byId("data").textContent);
const page = { stored: Boolean(stored), runs: stored ?? [], ...readAddress() };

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

function panels(run, worker) {
  const left = [mapCard(run, worker, choose), metricsCard(page.runs, run), sitesCard(run, choose), constraintsCard(page.runs, run)];
  const right = [workerCard(run, worker, page.chosen, choose), exclusionsCard(run, choose)];
  return el("div#panels", el("div.column", left, timeCard(run), heaviestCard(run)), el("div.column", right));
}

/** The text at `path`, or false. */
function ask(path) {
  const overdue = setTimeout(update, OVERDUE_MS, { offline: true });
  const answer = fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) }).then((response) => response.ok && response.text());
  return answer.catch(() => false).finally(() => clearTimeout(overdue));
}

function draw() {
  const run = shownRun();
  if (!run) return;
  const [now, begun] = [condition(run, page.offline), run.round && run.workers.length];
  drawHeader(run, now, page.stored);
  const worker = begun && (page.chosen ? named(run.workers, page.chosen) : mostNotable(run.workers, page.shown));
  page.shown = worker?.name;
  const unknownRun = page.stored && page.chosenRun && run.name !== page.chosenRun;
  const content = [
    page.runs.length > 1 && comparison(page.runs, run, (name) => writeAddress(name, page.chosen)),
    unknownRun && el("p#no-run.missing", `This report has no run named ${page.chosenRun}. It shows ${run.name}.`),
    summary(run, now),
    forestCard(run),
    survivalCard(run),
    run.survey && surveyCards(run),
    begun && panels(run, worker),
  ];
  patch(document.querySelector("main"), el("main", content));
  drawCharts();
  if (begun && byId("picker").value !== (page.shown ?? "")) byId("picker").value = page.shown ?? "";
  if (begun && page.reveal) revealWorker();
}

function update(change) {
  Object.assign(page, change);
  draw();
}

/** The server sets the pace, unless it has gone. */
async function poll(before) {
  const text = await ask(before ? "run.json?later" : "run.json");
  if (text) poll(text);
  else setTimeout(poll, RETRY_MS, text);
  if (text !== before || page.offline === Boolean(text)) update({ offline: !text, runs: text ? [JSON.parse(text)] : page.runs });
}

addEventListener("hashchange", () => update(readAddress(page.chosen)));
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
if (stored) draw();
else poll();
