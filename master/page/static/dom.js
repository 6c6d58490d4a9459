// Building elements, and updating them in place. A run's text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

/**
 * An element, from a selector such as "p#lead.hint", its attributes if any, and its children.
 * Three are no attributes: a `key` (by default the id) says which old element this one follows,
 * wherever that stood; a `kept` one leaves the old one's content alone; `draw` paints a chart.
 */
function el(selector, ...children) {
  const [tag, ...names] = selector.split(/(?=[#.])/);
  const node = document.createElementNS(`http://www.w3.org/${["svg", "path"].includes(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const name of names) name[0] === "#" ? (node.id = name.slice(1)) : node.classList.add(name.slice(1));
  const given = children[0]?.constructor === Object ? children.shift() : {};
  const { key = node.id || undefined, kept, draw, onclick, onchange, ...attributes } = given;
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return Object.assign(node, { key, kept, draw, onclick, onchange });
}

function setAttribute(node, name, value) {
  if (name === "style") node.style.cssText = value; // The page's policy refuses the attribute.
  else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

/** Give `parent` the content of `fresh`. What is the same stays, and keeps focus and selection. */
function patchChildren(parent, fresh) {
  const keyed = new Map([...parent.childNodes].map((node) => [node.key, node]));
  let old = parent.firstChild;
  for (const node of [...fresh.childNodes]) {
    const match = node.key === undefined ? old : keyed.get(node.key);
    if (match?.parentNode !== parent || match.nodeName !== node.nodeName || match.key !== node.key) {
      parent.insertBefore(node, old);
      continue;
    }
    old = removeUntil(old, match).nextSibling;
    patch(match, node);
  }
  removeUntil(old, null);
}

function removeUntil(node, end) {
  while (node && node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
  return end;
}

function patch(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) setAttribute(old, name, value);
  Object.assign(old, { draw: node.draw, onclick: node.onclick });
  if (!node.kept) patchChildren(old, node);
}

function holdsSelection(id) {
  const selection = getSelection();
  return !selection.isCollapsed && byId(id) && selection.containsNode(byId(id), true);
}

const bold = (text) => el("b", text);
const hint = (...text) => el("p.hint", text);
const pill = (state) => el("span", { class: `pill ${state}` }, state);
const card = (name, title, ...content) => el(`section#${name}-card.card`, el("h2", title), content);
const chart = (selector, draw, attributes) => el(`${selector}.chart`, { kept: true, draw, ...attributes });
const swatch = (colour) => el("i.swatch", { style: `background: var(--${colour})` });
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const bar = (share, colour) => el("span.track", el("i", { style: `width: ${100 * clamp(share, 0, 1)}%; background: var(--${colour})` }));

/** A table of `rows`, each its `cells` and attributes. A cell knows its column's title, which a phone shows beside it. */
function table(id, titles, rows) {
  const row = ({ cells, ...attributes }) => el("tr", attributes, cells.map((cell, k) => el("td", { "data-title": titles[k] }, cell)));
  return el(`table#${id}`, el("tr.titles", titles.map((title) => el("th", { scope: "col" }, title))), rows.map(row));
}
