// Building elements, and updating them in place. A run's text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

/**
 * An element, from a selector such as "p#lead.hint", its attributes if any, and its children.
 * A child that is false leaves an empty text, so that the others keep their places.
 * Two are no attributes: a `kept` element leaves the old one's content alone, and `plot` describes a chart.
 */
function el(selector, ...children) {
  const [tag, ...names] = selector.split(/(?=[#.])/);
  const node = document.createElement(tag);
  for (const name of names) name[0] === "#" ? (node.id = name.slice(1)) : node.classList.add(name.slice(1));
  const { kept, plot, style, onclick, onchange, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (style) node.style.cssText = style; // The page's policy refuses the attribute.
  node.append(...children.flat(Infinity).map((child) => child || ""));
  return Object.assign(node, { kept, plot, onclick, onchange, key: JSON.stringify([selector, attributes, style]) });
}

/** Make `old` like `fresh`. An element with the same selector and attributes stays, and keeps focus and selection. */
function patch(old, fresh) {
  if (old.key !== fresh.key) return old.replaceWith(fresh);
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  Object.assign(old, { plot: fresh.plot, onclick: fresh.onclick });
  if (fresh.kept) return;
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((node, k) => (before[k] ? patch(before[k], node) : old.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

function holdsSelection(id) {
  const selection = getSelection();
  return !selection.isCollapsed && byId(id) && selection.containsNode(byId(id), true);
}

const bold = (text) => el("b", text);
const hint = (...text) => el("p.hint", text);
const pill = (state) => el("span", { class: `pill ${state}` }, state);
const card = (name, title, ...content) => el(`section#${name}-card.card`, el("h2", title), content);
const swatch = (colour) => el("i.swatch", { style: `background: var(--${colour})` });
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const bar = (share, colour) => el("span.track", el("i", { style: `width: ${100 * clamp(share, 0, 1)}%; background: var(--${colour})` }));

/** A table of `rows`, each its `cells` and attributes. A cell knows its column's title, which a phone shows beside it. */
function table(id, titles, rows) {
  const row = ({ cells, ...attributes }) => el("tr", attributes, cells.map((cell, k) => el("td", { "data-title": titles[k] }, cell)));
  return el(`table#${id}`, el("tr.titles", titles.map((title) => el("th", { scope: "col" }, title))), rows.map(row));
}
