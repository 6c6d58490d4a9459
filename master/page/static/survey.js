// What a study that trains nothing has found: its table, and for `validate` the calibration.

/** For groups of rows, what was observed against what was predicted, with the line on which they agree. */
function calibrationChart(curve) {
  const data = ["predicted", "observed", "low", "high", "predicted"].map((key) => curve.map((point) => point[key]));
  const dots = { paths: () => null, points: { show: true, size: 8, fill: colourOf("c0") } };
  const line = (colour, dash) => ({ stroke: colourOf(colour), dash, points: { show: false } });
  const series = [{}, dots, line("absent"), line("absent"), line("ink", [4, 4])];
  const axes = ["predicted", "observed"].map((label) => axis({ label, size: 40 }));
  return chart("div#calibration", { data, series, axes, height: 340, scales: { x: { time: false } } });
}

function surveyCards({ job, survey: { grid: [titles, ...rows], curve } }) {
  const figures = el("div.scroll", { tabindex: "0" }, table("survey", titles, rows.map((cells) => ({ cells }))));
  const reading = hint("Each dot is a group of rows, between the ends of its 95% interval. On the dashed line, predictions are right on average.");
  return [
    card("survey", job.study === "describe" ? "The rows, together and by site" : "The model on each site's rows", figures),
    curve?.length && card("calibration", "Calibration", calibrationChart(curve), reading),
  ];
}
