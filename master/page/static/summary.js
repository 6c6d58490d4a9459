// The top of the page: the run's state, in the tab's title too, what has gone wrong, and the facts.

const ENDED = ["stopped", "failed", "finished"];
const OFFLINE = {
  cause: "the master has ended, its machine is frozen, or the connection to it is lost",
  advice:
    "byzmd status FOLDER, on its machine, says which. If it has stopped, run the same command again with --resume --out FOLDER.",
};

/** Whether the defense judges each worker. One that does not leaves every row of the map alike. */
const checksWorkers = ({ tests, workers }) => tests.length > 0 || workers.some(({ exclusions }) => exclusions);

/** The run's state and what has gone wrong, or that neither can be known. */
function condition(run, offline) {
  if (!offline || ENDED.includes(run.phase)) return run;
  const when = run.round ? `at round ${whole(run.round)}` : "before the first round";
  return { phase: "offline", trouble: { headline: `Contact with the master was lost ${when}.`, ...OFFLINE } };
}

function startingText({ joined, wanted, round }) {
  const next = round ? "Training goes on from the last checkpoint when they are back." : "The first round starts when all have.";
  return `${whole(joined.length)} of ${count(wanted, "worker")} ${joined.length === 1 ? "has" : "have"} joined. ${next}`;
}

/** Before the first round, everybody; after it, those who were invited and have never come. */
function attendance({ joined, missing, workers }, phase) {
  const starting = phase === "starting";
  const away = missing.filter((name) => starting || !named(workers, name));
  const line = (id, title, names) => names.length && el(`p#${id}.names`, bold(title), names.join(", "));
  return [starting && line("joined", "Joined: ", joined), line("missing", starting ? "Missing: " : "Invited, and never joined: ", away)];
}

/** How the workers stand. It is in the past tense unless the `phase` is "training". */
function standing(run, phase) {
  const { workers } = run;
  const inState = (...states) => workers.filter(({ state }) => states.includes(state));
  const [all, excluded, left] = [count(workers.length, "worker"), workers.filter(isExcluded).length, inState("left")];
  const [missing, unusual] = [inState("late", "absent", "invalid").length, inState("unusual").length];
  const [clipped, lifted] = [workers.filter(oftenClipped).length, workers.filter(({ spells }) => spells.at(-1)?.until).length];
  const going = phase === "training";
  const be = (n) => (going ? (n === 1 ? "is" : "are") : n === 1 ? "was" : "were");
  const first = excluded
    ? `${whole(excluded)} of ${all} ${be(excluded)} excluded for disagreeing with the rest.`
    : checksWorkers(run)
      ? `None of ${all} ${be(1)} excluded${phase === "finished" ? " at the end" : ""}.`
      : `${all} ${going ? (workers.length === 1 ? "takes" : "take") : "took"} part, and the defense names nobody.`;
  const second =
    (missing && `${whole(missing)} sent nothing usable in the last round.`) ||
    (unusual && `${whole(unusual)} ${be(unusual)} unusual.`) ||
    (clipped && `${whole(clipped)} ${excluded ? "more " : ""}${be(clipped)} often clipped.`) ||
    (lifted && `${whole(lifted)} ${lifted === 1 ? "was" : "were"} excluded and readmitted.`) ||
    (excluded && going && !run.warnings && !left.length && "Training goes on.");
  const gone = left.length === 1 && left[0].gone ? `${left[0].name} left in round ${whole(left[0].gone)}.` : `${whole(left.length)} left.`;
  return sentences(first, second, left.length && gone);
}

const stoppedEarly = ({ stopped_early, job, fit }) => stopped_early && job.patience && fit !== "exact";

function headline(run, { phase, trouble }) {
  if (trouble) return trouble.headline;
  if (phase === "starting") return startingText(run);
  if (run.survey) return run.job.study === "describe" ? "The sites have described their rows." : "The sites have tested the model.";
  if (!run.round) return "The first round is under way.";
  if (!run.declining) return standing(run, phase);
  return phase === "finished" ? "The run finished, but the model got worse." : "The model is getting worse.";
}

function lead(run, { phase, trouble }) {
  if (run.round && (trouble || run.declining) && !trouble?.diverged_in) return standing(run, phase);
  if (trouble || phase === "starting" || run.survey) return "";
  if (stoppedEarly(run)) {
    const best = run.best_round ? `that of round ${whole(run.best_round)}` : "the one that it started from";
    return `It stopped early, since the held-out loss had not improved for ${count(run.job.patience, "round")} (--patience). The model is ${best}, the best.`;
  }
  if (run.fit === "exact") return "In each round every site sent sums over its rows. The master tested them against one another, and solved for the model that fits those of the trusted sites.";
  const then =
    !run.round || checksWorkers(run)
      ? `The master tests them against ${named(run.tests, "disagreement") ? "its trusted rows" : "one another"}, sets aside the workers that keep disagreeing, and learns from the rest.`
      : `The defense ${run.job.defense} combines them, and keeps no evidence on who sent what.`;
  return `In each round every worker sends a gradient, its advice on how to improve the model. ${then}`;
}

function facts({ name, job, step, fit, duration, spent, traffic, round, sampled_round }) {
  const from = job.attack_from > 1 ? ` from round ${whole(job.attack_from)}` : "";
  const by = sampled_round < round ? ` by round ${whole(sampled_round)}` : "";
  if (job.study !== "train") return Object.entries({ run: name, study: job.study });
  const all = {
    run: name,
    problem: job.problem,
    geometry: job.geometry !== "auto" && fit !== "exact" && job.geometry,
    step: step && fit !== "exact" && number(step),
    defense: job.defense,
    "test attack": job.attackers.length && `${job.attack} by ${count(job.attackers.length, "worker")}${from}`,
    time: duration,
    "privacy spent": spent && `ε ≤ ${number(spent.epsilon)}${job.epsilon ? ` of a budget of ${number(job.epsilon)}` : ""}${by}`,
    "from the workers": traffic.up,
    "to the workers": traffic.down,
  };
  return Object.entries(all).filter(([, value]) => value);
}

/** Flags stay on one line, or a reader would take the hyphens for a break in a word. */
const withFlags = (text) => text.split(/(--[a-z-]*[a-z](?: --out FOLDER)?)/).map((part, k) => (k % 2 ? el("code", part) : part));

function drawHeader(run, { phase, trouble }, stored) {
  const planned = `round ${whole(run.round)} of ${whole(run.job.rounds)}`;
  const progress = stoppedEarly(run) ? `stopped early, after ${planned}` : phase === "finished" ? count(run.round, "round") : planned;
  const warnings = run.warnings && count(run.warnings, "warning");
  document.title = `${[phase, warnings, stored ? run.name : progress].filter(Boolean).join(", ")} · byzmd`;
  document.body.className = run.warnings && !trouble ? "warned" : phase;
  const when = stored && !ENDED.includes(phase) && ", when this report was written";
  const done = bar(phase === "finished" ? 1 : run.round / run.job.rounds, "mood");
  patch(byId("status"), el("p#status", el("span#phase.pill", { role: "status" }, phase), " ", el("span#progress", !run.survey && progress, when), done));
}

function summary(run, now) {
  const { cause, advice } = now.trouble ?? {};
  const step = now.trouble?.diverged_in && run.step && ` The step was ${number(run.step)}.`;
  const told = [cause && el("p#cause", bold("The cause: "), withFlags(cause), ".", step), advice && el("p#advice", withFlags(advice))];
  const notices = run.notices.map((text) => el("li", withFlags(text)));
  return [
    el("h1#headline", headline(run, now)),
    now.trouble && el("div#trouble", { role: "alert" }, told),
    attendance(run, now.phase),
    notices.length && el("ul#notices", { "aria-label": "Warnings" }, notices),
    el("ul#facts", facts(run).map(([key, value]) => el("li", `${key} `, bold(value)))),
    el("p#lead", withFlags(lead(run, now))),
  ];
}
