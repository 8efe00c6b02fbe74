// Finds the nodes whose op, cell, values, state or script line have every word of the query.

const matchesQuery = (text) =>
  app.query.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

function findNodes() {
  const graph = app.query && app.stage?.graph;
  const words = (node) => [
    node.title, node.scope, node.phase, ...node.reads, ...node.writes,
    node.location ? placeOf(node.location) : "",
    // The nodes of a loop or branch are found by themselves.
    ...linesOf(graph, node).slice(0, node.kind === "control" ? 1 : undefined),
  ].join(" ");
  app.found = new Set(graph ? graph.root.nodes.filter((node) => matchesQuery((node.words ??= words(node)))) : []);
}

function search(query) {
  if (byId("search").value !== query) byId("search").value = query;
  app.query = query.trim();
  app.isSearching = Boolean(app.query);
  findNodes();
  draw();
}

/** Selects the next match, cell by cell. */
function nextMatch() {
  const found = [...app.found];
  if (found.length) select(found[(found.indexOf(app.selected) + 1) % found.length]);
}

const searchResults = () => [
  html("h2", {}, `${plural(app.found.size, "node")} found`),
  html("p", { class: "faint" }, "Enter steps through them."),
  list([...app.found], nodeRow, 60),
];
