// A stage's IR as text. Only the lines in sight are in the document.

const LINE_HEIGHT = 18, LONGEST_LINE = 4000;

function colored(line) {
  const tokens = /("(?:[^"\\]|\\.)*")|((?<![@\w.])[a-z_]\w*(?=\())|(\b(?:bool|[iuf]\d+)\[[\d,]*\](?:\{[\d,]+\})?)/;
  const shown = line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line;
  // Splitting gives the text between matches, then each of the three groups.
  return shown.split(tokens).map((part, n) =>
    part && n % 4 > 1 ? html("span", { class: n % 4 === 2 ? "op" : "type" }, part) : part);
}

function listingView(view) {
  const { graph, added } = app.stage, owners = [];
  // Outer nodes come after their regions' nodes, and get the lines that those leave.
  for (const node of graph.nodes.filter((node) => node.kind !== "input")) {
    for (let n = node.line; n < node.end; n++) owners[n] ??= node;
  }
  const line = (n) => {
    const node = owners[n], flags = { line: true, new: added.has(node), selected: node && node === app.selected };
    const onclick = () => node && getSelection().isCollapsed && select(node);
    return html("div", { class: classes(flags), onclick },
      html("span", { class: "gutter" }, n + 1), colored(graph.text[n]),
      node?.line === n && node.scope && faint(`  // ${node.scope}`));
  };
  const paper = html("div", { style: `height: ${graph.text.length * LINE_HEIGHT}px` });
  const scroller = html("div", { class: "listing", onscroll: paint }, paper);
  function paint() {
    const first = Math.floor((app.listingTop = scroller.scrollTop) / LINE_HEIGHT);
    const length = Math.min(Math.ceil(scroller.clientHeight / LINE_HEIGHT) + 1, graph.text.length - first);
    paper.style.paddingTop = `${first * LINE_HEIGHT}px`;
    show(paper, Array.from({ length }, (_, n) => line(first + n)));
  }
  show(view, scroller);
  const wanted = app.selected?.line * LINE_HEIGHT, top = app.listingTop ?? 0;
  scroller.scrollTop = wanted < top || wanted > top + scroller.clientHeight ? wanted - 90 : top;
  paint();
}
