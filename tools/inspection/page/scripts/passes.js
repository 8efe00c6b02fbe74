// The list of passes, and the view of what one changed.

function drawPasses() {
  const { stages } = app.index;
  byId("passes").hidden = stages.length < 2;
  show(byId("passes"), html("h3", {}, "Passes"), stages.map((stage, number) => {
    const effect = effectOf(stage);
    const flags = { pass: true, idle: number > 0 && !(stage.added || stage.removed || stage.moved) };
    return html("button",
      { class: classes(flags), "aria-current": number === app.stage.number, onclick: () => goTo(number) },
      html("span", {}, stage.name),
      html("small", {}, stage.seconds !== null && duration(stage.seconds)),
      effect.length > 0 && html("small", { class: "effect" }, effect));
  }));
}

const effectOf = ({ added, removed, moved, remarks }) => [
  added && html("span", { class: "added" }, `+${count(added)}`),
  removed && html("span", { class: "removed" }, `−${count(removed)}`),
  moved && !added && html("span", {}, `${count(moved)} moved`),
  remarks && html("span", {}, plural(remarks, "remark")),
].filter(Boolean);

async function changesView(view) {
  const { stage } = app, sheet = html("div", { class: "sheet" });
  show(view, sheet);
  const before = stage.number ? await loadStage(stage.number - 1) : stage;
  const removed = stage.change.removed.map((id) => ({ node: before.graph.nodes[id], stage: before }));
  const added = [...stage.added].map((node) => ({ node, stage }));
  const edits = [...removed, ...added].filter(({ node }) => matchesQuery(`${node.op} ${node.scope}`));
  show(sheet,
    html("h2", {}, stage.name),
    html("p", { class: "faint" }, stage.number ? describeChange(stage) : "No pass has run yet."),
    section("Remarks", remarksByReason(stage.change.remarks)),
    edits.length > 0 && html("div", { class: "columns" },
      html("div", {}, section("By op", editsByOp(edits))),
      html("div", { style: "min-width: 0" }, section("By cell", editsByCell(edits)))));
}

function describeChange({ change, moved }) {
  const { added, removed } = change;
  if (!added.length && !removed.length && !moved) return "No node was added, removed or moved.";
  return `${plural(added.length, "node")} added, ${count(removed.length)} removed and ${count(moved)} moved.`;
}

const isAddition = (edit) => edit.stage === app.stage;

function tally(edits, additions) {
  const n = sum(edits, (edit) => +(isAddition(edit) === additions));
  return n > 0 && html("span", { class: additions ? "added" : "removed" }, ` ${additions ? "+" : "−"}${count(n)}`);
}

const editsByOp = (edits) => table([
  { title: "Op", cell: ([op]) => op },
  { title: "Removed", number: true, cell: ([, alike]) => tally(alike, false) },
  { title: "Added", number: true, cell: ([, alike]) => tally(alike, true) },
], grouped(edits, ({ node }) => node.op));

function editsByCell(edits) {
  const line = (edit) =>
    html("div", { class: isAddition(edit) ? "added" : "removed", onclick: () => goTo(edit.stage.number, edit.node.id) },
      isAddition(edit) ? "+ " : "− ", edit.stage.graph.text[edit.node.line].trim());
  const cells = grouped(edits, ({ node }) => node.scope).sort(([, a], [, b]) => a[0].node.id - b[0].node.id);
  return list(cells, ([scope, own]) => disclosure(
    [scope || "outside any cell", tally(own, false), tally(own, true)],
    () => paged(html("pre", { class: "diff" }), own, line),
    cells.findIndex(([other]) => other === scope) < 4));
}

function remarksByReason(remarks) {
  const remarkRow = ({ subject, scope, place }) =>
    row(subject || "the graph", [scope, place].filter(Boolean).join("  "), () => search(scope || place));
  return list(grouped(remarks, (remark) => remark.reason), ([reason, alike]) =>
    disclosure([reason, faint(` ×${count(alike.length)}`)], () => list(alike, remarkRow)), 12);
}
