// Numbers and sentences as the page words them.

const seriesColour = (index) => `c${index % 12}`;
const grouped = new Intl.NumberFormat("en-US");
const whole = (value) => grouped.format(value);
const count = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;

function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e6)) {
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  }
  return size >= 1000 ? whole(Math.round(value)) : String(Number(value.toPrecision(digits)));
}

const percent = (share) => (share && share < 1e-4 ? "< 0.01%" : `${number(100 * share)}%`);
const fromTo = (low, high) => `${number(low)} to ${number(high)}`;
const listed = (parts) => new Intl.ListFormat("en-GB").format(parts);
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const named = (list, wanted) => list.find(({ name }) => name === wanted);
const namesIn = (owners, key) => [...new Set(owners.flatMap((owner) => owner[key].map(({ name }) => name)))];

/** Of a long name, only the words at which it first differs from one of the others. */
function shortNames(names) {
  return names.map((name) => {
    if (name.length <= 18) return name;
    const fork = (other) => [...name].findIndex((letter, at) => letter !== other[at] || at === name.length - 1);
    const forks = names.length > 1 ? names.filter((other) => other !== name).map(fork) : [0];
    const kept = (word, start) => (forks.some((at) => start <= at && at < start + word.length) ? word : "…");
    return name.replace(/[-_.]*[^-_.]{1,10}/g, kept).replace(/…+[-_.]*/g, "…");
  });
}
