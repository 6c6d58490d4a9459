// What a study that trains nothing has found: its table, and for `validate` the calibration.

/** For groups of rows, what was observed against what was predicted, with the line on which they agree. */
function drawCalibration(node, curve) {
  const range = valueRange(curve.flatMap(({ predicted, low, high }) => [predicted, low, high]));
  const paint = (chart) => {
    const at = (x, y) => `${chart.valToPos(x, "x", true)} ${chart.valToPos(y, "y", true)}`;
    chart.ctx.stroke(new Path2D(curve.map(({ predicted, low, high }) => `M${at(predicted, low)}L${at(predicted, high)}`).join("")));
    chart.ctx.setLineDash([4, 4]);
    chart.ctx.stroke(new Path2D(`M${at(range[0], range[0])}L${at(range[1], range[1])}`));
  };
  const data = ["predicted", "observed"].map((key) => curve.map((point) => point[key]));
  const series = [{}, { paths: () => null, points: { show: true, size: 8, fill: colourOf("c0") } }];
  const axes = ["predicted", "observed"].map((label) => axis({ label, labelFont: FONT, labelSize: 16, size: 40 }));
  plot(node, { data, paint, height: 340, scales: { x: { time: false, range }, y: { range } }, axes, series });
}

function surveyCards({ job, survey: { grid: [titles, ...rows], curve } }) {
  const figures = el("div.scroll", { tabindex: "0" }, table("survey", titles, rows.map((cells) => ({ cells }))));
  const reading = hint("Each dot is a group of rows, with its 95% interval. On the dashed line, predictions are right on average.");
  return [
    card("survey", job.study === "describe" ? "The rows, together and by site" : "The model on each site's rows", figures),
    curve?.length && card("calibration", "Calibration", chart("div#calibration", (node) => drawCalibration(node, curve)), reading),
  ];
}
