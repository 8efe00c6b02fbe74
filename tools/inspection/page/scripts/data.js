// Unpacks the page's data. Each part is gzipped JSON, and is read when it is first needed.

function remembered(compute) {
  const known = new Map();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key);
  };
}

const unpack = remembered((name) => {
  const packed = Uint8Array.from(atob(byId(`data-${name}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
});

/** A graph's nodes, linked both ways and folded by cell. Equal stages share one. */
const loadGraph = remembered(async (name) => {
  const graph = await unpack(name);
  const defaults = { phase: "whole", inputs: [], reads: [], writes: [], turns: 1, flops: 0, traffic: 0, seconds: 0 };
  graph.nodes = graph.nodes.map((node, id) => ({ ...defaults, ...node, id, users: [] }));
  for (const node of graph.nodes) {
    node.location = graph.locations[node.location];
    node.scope = node.location?.scope ?? "";
    node.path = graph.paths[node.path];
    node.inputs = node.inputs.map((input) => graph.nodes[input]);
    for (const input of node.inputs) input.users.push(node);
    node.isFixed = !node.kind && !node.reads.length && node.inputs.every((input) => input.isFixed);
  }
  if (name === app.index.stages.at(-1).graph) addTimes(graph.nodes);
  graph.root = foldByCell(graph.nodes);
  return graph;
});

function addTimes(nodes) {
  app.index.kernels.forEach(({ nodes: ids, calls, seconds }, kernel) => {
    for (const id of ids) Object.assign(nodes[id], { kernel, seconds: calls && (nodes[id].turns * seconds) / calls });
  });
}

async function loadStage(number) {
  const entry = app.index.stages[number];
  const [graph, change] = await Promise.all([loadGraph(entry.graph), unpack(`change${number}`)]);
  const added = new Set(change.added.map((id) => graph.nodes[id]));
  return { ...entry, number, graph, change, added };
}

const placeOf = (location) => `${app.index.files[location.file].name}:${location.line}`;
const linesOf = (graph, node) => graph.text.slice(node.line, node.end);
