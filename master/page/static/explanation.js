// One worker's story, in words that can be sent to whoever runs it.

const CHECK_DATA =
  "that its columns, units and labels mean the same as at the other sites, and that it runs the same code on the intended file";
const CHECK_SENDING = "its own log for errors, its data for values that are missing or infinite, and its version of byzmd";
const CHECK_LINK = "that its process runs, that its connection holds, and that its machine is not overloaded";
/** A rare lapse is no reason to send a site searching; one in this share of its rounds is. */
const NOTABLE_SHARE = 0.05;

/** Honest workers are clipped now and then; this one, in over a quarter of a fair number of rounds. */
const muchClipped = ({ rounds: { clipped = 0, trusted = 0 } }) => clipped >= 10 && 3 * clipped > trusted;
const oftenClipped = (worker) => ["clipped", "trusted"].includes(worker.state) && muchClipped(worker);

const isExcluded = ({ spells }) => spells.at(-1)?.until === null;
const roundsIn = ({ rounds }, states) => states.reduce((sum, state) => sum + (rounds[state] ?? 0), 0);

function exclusionText(run, { name, spells, exclusions, state }) {
  const spell = spells.at(-1);
  if (!spell) {
    const unchecked = !checksWorkers(run) && ` The defense ${run.job.defense} does not judge single workers.`;
    return [bold(`${name} was never excluded.`), unchecked];
  }
  const after =
    spell.until == null
      ? state !== "left" && "Its gradients are set aside for as long as it is excluded."
      : `It was readmitted in round ${whole(spell.until)}, and its gradients count again.`;
  const often = exclusions > 1 && `It has been excluded ${whole(exclusions)} times, first in round ${whole(spells[0].round)}.`;
  return [bold(`${name} was excluded in round ${whole(spell.round)}: `), sentences(`${spell.reason}.`, after, often)];
}

const departure = ({ state, gone }) => `${state === "left" ? "left" : "lost its connection"} in round ${whole(gone)}`;

function stateTexts(worker) {
  const { invalid, late, absent, clipped, unusual } = worker.rounds;
  const during = (rounds) => `in ${count(rounds, "round")}`;
  return [
    worker.gone && `It ${departure(worker)}.`,
    invalid && `Its report was invalid ${during(invalid)}: it was damaged, or held numbers that are not finite, and was not used.`,
    (late || absent) &&
      `It ${listed([late && `missed the deadline ${during(late)}`, absent && `was not connected ${during(absent)}`].filter(Boolean))}, ` +
        "so its data did not count then.",
    unusual &&
      `It was unusual ${during(unusual)}${worker.unusual ? `: ${worker.unusual}` : ""}. ` +
        `Unusual is no accusation, and the site ${worker.state === "unusual" ? "still counts" : "still counted then"}; ` +
        "a different mix of cases can be the whole reason.",
    clipped &&
      `It was clipped ${during(clipped)}: its gradient lay far from the others', so it was shortened and counted for less. ` +
        (muchClipped(worker) ? "That is often, so its data has had less say." : "Clipping alone is no accusation."),
  ];
}

function checkText(worker) {
  const notable = (...states) =>
    states.includes(worker.state) || roundsIn(worker, states) > NOTABLE_SHARE * roundsIn(worker, Object.keys(STATES));
  const invalid = notable("invalid") || (worker.exclusions && worker.rounds.invalid);
  const differs = (worker.exclusions && !invalid) || notable("unusual") || oftenClipped(worker) || worker.findings.length;
  const checks = [invalid && CHECK_SENDING, differs && CHECK_DATA, notable("late", "absent") && CHECK_LINK].filter(Boolean);
  return checks.length && [bold("What to check: "), `${checks.join("; also ")}.`];
}

/** The explanation, and the button that copies it. */
function explanation(run, worker) {
  const diverged = roundsIn(worker, ["excluded", "invalid", "unusual", "clipped"]) && run.trouble?.diverged_in;
  const day = run.time && `on ${new Date(run.time).toLocaleDateString("en-GB", { dateStyle: "long" })}, `;
  const paragraphs = [
    diverged && [
      bold(`Training diverged in round ${whole(diverged)}. `),
      `That makes honest workers disagree, so what follows may say nothing about ${worker.name}.`,
    ],
    exclusionText(run, worker),
    ...stateTexts(worker),
    ...worker.findings.map((text) => [bold("Found in its table: "), `${text.replace(`${worker.name}: `, "its ")}.`]),
    !diverged && checkText(worker),
    worker.exclusions && "An exclusion shows disagreement, not guilt: an honest site with unusual or faulty data disagrees too.",
    [el("span.hint", `This is about the byzmd run "${run.name}"`, run.id && ` (${run.id})`, ", as it stood ", day, `after round ${whole(run.round)}.`)],
  ];
  const whose = { "data-run": run.name, "data-worker": worker.name };
  const copied = el("span#copied.hint", { ...whose, kept: true, role: "status" });
  return [
    // Its counts grow with each round, and would take the reader's selection with them.
    el("div#verdict", { ...whose, kept: holdsSelection("verdict") }, paragraphs.filter(Boolean).map((parts) => el("p", parts))),
    el("p.actions", el("button#copy", { onclick: copyExplanation }, "Copy this explanation"), " ", copied),
  ];
}

/** A page that is served to another machine without TLS has no `navigator.clipboard`. */
async function copyExplanation() {
  const node = byId("verdict");
  try {
    await navigator.clipboard.writeText([...node.children].map(({ textContent }) => textContent).join("\n\n"));
    byId("copied").textContent = "Copied.";
  } catch {
    getSelection().selectAllChildren(node);
    byId("copied").textContent = document.execCommand("copy") ? "Copied." : "Selected: copy it with your browser.";
  }
}
