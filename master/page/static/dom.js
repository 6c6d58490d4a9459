// Building elements, and updating them in place. A run's text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

/** A `key` among the `properties` says which old element this one follows, wherever that stood. */
function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Give `parent` the content of `nodes`. What is the same stays, and keeps focus and selection. */
function patchChildren(parent, nodes) {
  const keyed = new Map([...parent.childNodes].map((node) => [node.key, node]));
  let old = parent.firstChild;
  for (const node of nodes) {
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
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = value; // The page's policy refuses the attribute.
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  patchChildren(old, [...node.childNodes]);
}

const filledWith = new WeakMap();

/** Bring a node up to date, if its `data` has changed. */
function fill(id, data, build) {
  const node = byId(id);
  const key = JSON.stringify(data);
  if (filledWith.get(node) === key) return;
  filledWith.set(node, key);
  patchChildren(node, [...el("div", {}, ...build(data)).childNodes]);
}

function holdsSelection(id) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(byId(id), true);
}

const say = (id, text) => fill(id, text, () => [text]);
const bold = (text) => el("b", {}, text);
const pill = (state) => el("span", { className: `pill ${state}` }, state);

function swatch(colour) {
  const node = el("i", { className: "swatch" });
  node.style.background = `var(--${colour})`;
  return node;
}

function bar(share, colour) {
  const inner = el("i", {});
  inner.style.width = `${100 * Math.max(0, Math.min(1, share))}%`;
  inner.style.background = `var(--${colour})`;
  return el("span", { className: "track" }, inner);
}

/** A table's rows, each `{key, cells}`. A cell knows its column's title, which a phone shows beside it. */
function tableRows(titles, rows) {
  const cell = (content, k) => {
    const node = el("td", {}, ...[content].flat());
    node.dataset.title = titles[k];
    return node;
  };
  return [
    el("tr", { className: "titles" }, ...titles.map((title) => el("th", { scope: "col" }, title))),
    ...rows.map(({ cells, ...properties }) => el("tr", properties, ...cells.map(cell))),
  ];
}
