// Builds elements. Strings only ever become text nodes, so no name can turn into markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(parent, ...children) {
  parent.replaceChildren();
  fill(parent, {}, children);
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const faint = (...children) => html("span", { class: "faint" }, children);
const section = (title, body) => body && body.length !== 0 && [html("h3", {}, title), body];
const tool = (label, onclick) => html("button", { class: "tool", onclick }, label);

const row = (label, note, onclick) =>
  html("button", { class: "row", onclick, title: `${label}  ${note}` },
    html("span", {}, label), faint(note));

/** A definition list of the entries that have a value. */
function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value);
  return html("dl", {}, known.map(([name, x]) => [html("dt", {}, name), html("dd", {}, x)]));
}

const legend = (labels) =>
  html("div", { class: "legend" }, Object.entries(labels).map(([color, label]) =>
    html("span", {}, html("i", { style: `--kind: var(--${color})` }), label)));

/** Adds the first items to `parent`, and a button for as many again. */
function paged(parent, items, draw, size = 40) {
  fill(parent, {}, items.slice(0, size).map((item) => draw(item)));
  if (items.length > size) {
    const more = row(`${count(items.length - size)} more…`, "", () => {
      more.remove();
      paged(parent, items.slice(size), draw, 2 * size);
    });
    parent.append(more);
  }
  return parent;
}

const list = (items, draw, size) => items.length > 0 && paged(html("div"), items, draw, size);

/** A column is {title, cell(item), number}. */
function table(columns, items, onclick) {
  const cell = (tag, column, content) => html(tag, { class: column.number ? "number" : "" }, content);
  const line = (item) =>
    html("tr", onclick ? { class: "link", onclick: () => onclick(item) } : {},
      columns.map((column) => cell("td", column, column.cell(item))));
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map((column) => cell("th", column, column.title)))),
    paged(html("tbody"), items, line, 200));
}

/** Its body is built when it is first opened. */
function disclosure(summary, body, open = false) {
  const element = html("details", open ? { open: "" } : {}, html("summary", {}, summary));
  element.addEventListener("toggle", async () => fill(element, {}, [await body()]), { once: true });
  return element;
}

function tooltip(event, text) {
  const tip = byId("tooltip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 10, 8)}px`;
}
