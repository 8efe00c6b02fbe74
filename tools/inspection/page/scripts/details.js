// The pane beside the view: search results, the selected node or cell, or else the stage.

function drawDetails() {
  const item = app.selected, pane = byId("details");
  pane.hidden = !app.stage;
  if (!app.stage) return;
  if (app.isSearching) show(pane, searchResults());
  else if (!item) show(pane, aboutStage(app.stage));
  else show(pane, isGroup(item) ? aboutGroup(item) : aboutNode(item));
  pane.scrollTop = 0;
}

const nodeRow = (node) => row(node.title, node.scope || node.type, () => select(node));

function timeShare(seconds) {
  return seconds && `${duration(seconds)}, ${percent(seconds / app.stage.graph.root.seconds)} of a step`;
}

const notes = () => app.index.notes.map((note) => html("p", { class: "faint" }, note));

function aboutStage(stage) {
  const { root } = stage.graph;
  return [
    html("h2", {}, stage.name),
    notes(),
    facts({
      Nodes: count(root.nodes.length),
      Arithmetic: root.flops && flops(root.flops),
      "Kernel time": root.seconds && `${duration(root.seconds)} a step`,
      "Pass time": stage.seconds && duration(stage.seconds),
      Remarks: stage.remarks && count(stage.remarks),
    }),
    contentsOf(root.nodes),
  ];
}

function aboutGroup(group) {
  const path = [group, ...ancestors(group)].reverse().map((item) => item.label);
  const places = grouped(group.nodes.filter((node) => node.location), (node) => placeOf(node.location));
  return [
    html("h2", {}, caption(group).name),
    html("p", { class: "faint" }, path.join(" › ")),
    facts({
      Nodes: count(group.nodes.length),
      Arithmetic: group.flops && flops(group.flops),
      Time: timeShare(group.seconds),
    }),
    places.length > 0 && scriptLines(places[0][1][0].location),
    contentsOf(group.nodes),
  ];
}

function contentsOf(nodes) {
  const cost = (node) => node.seconds || node.flops, isTimed = nodes.some((node) => node.seconds);
  const costliest = nodes.filter((node) => (isTimed ? node.seconds : node.flops)).sort((a, b) => cost(b) - cost(a));
  const costRow = (node) =>
    row(`${node.op} ${node.scope}`, isTimed ? duration(node.seconds) : flops(node.flops), () => select(node));
  const opRow = ([op, alike]) => row(op, count(alike.length), () => search(op));
  return [
    section(isTimed ? "Slowest" : "Most arithmetic", list(costliest, costRow, 8)),
    section("Ops", list(grouped(nodes, (node) => node.op), opRow, 12)),
  ];
}

function aboutNode(node) {
  const rate = (amount, format) =>
    amount && format(amount) + (node.seconds ? `, ${format(amount / node.seconds)}/s` : "");
  const kernel = app.index.kernels[node.kernel];
  return [
    html("h2", {}, node.title),
    html("p", { class: "faint" }, node.scope),
    facts({
      Result: node.type,
      Turns: node.turns > 1 && count(node.turns),
      Time: timeShare(node.seconds),
      Arithmetic: rate(node.flops, flops),
      Traffic: rate(node.traffic, bytes),
      Kernel: kernel && `${node.kernel}, used by ${plural(kernel.nodes.length, "node")}`,
    }),
    node.location && scriptLines(node.location),
    section("IR", nodeText(linesOf(app.stage.graph, node))),
    kernel?.source && disclosure("Loops of this kernel", () => kernelSource(node.kernel)),
    section("Reads", list(node.inputs, nodeRow, 6)),
    section("Read by", list(node.users, nodeRow, 6)),
    section("State read", list(node.reads, (name) => row(name, "", () => search(name)), 6)),
    section("State written", list(node.writes, (name) => row(name, "", () => search(name)), 6)),
  ];
}

function nodeText(lines) {
  const line = (text) => html("div", {}, colored(text.slice(lines[0].search(/\S/))));
  return lines.length > 0 && paged(html("pre", { class: classes({ wrapped: lines.length < 2 }) }), lines, line, 200);
}

function scriptLines(location) {
  const { lines } = app.index.files[location.file];
  const numbers = [-2, -1, 0, 1, 2].map((n) => location.line + n).filter((n) => lines[n]);
  const indent = Math.min(...numbers.map((n) => lines[n].search(/\S/)));
  const line = (n) =>
    html("div", { class: n === location.line ? "current" : "" },
      html("span", { class: "gutter" }, n), lines[n].slice(indent));
  return section("Script", [
    html("p", {}, placeOf(location)),
    numbers.length > 0 && html("pre", { class: "script" }, numbers.map(line)),
  ]);
}
