// What is being shown, and the keys and tabs that change it.

const app = {
  index: null,
  stage: null,
  scheduled: null, // The last stage's graph, which the schedule and the kernels refer to.
  tab: null,
  selected: null, // A node or a group of the current stage.
  opened: new Map(), // The reader's own folding, by group key. It carries over between stages.
  query: "", found: new Set(), isSearching: false,
  byTime: true,
  wanted: 0, // The stage that was last asked for, which may still be unpacking.
};

function views() {
  const { stages, schedule, kernels, tensors } = app.index;
  return Object.fromEntries([
    stages.length && ["Graph", graphView],
    (stages.length > 1 || stages[0]?.remarks) && ["Changes", changesView],
    stages.length && ["IR", listingView],
    schedule && ["Memory", memoryView],
    kernels.length && ["Kernels", kernelsView],
    (tensors.length || !stages.length) && ["Tensors", tensorsView],
  ].filter(Boolean));
}

function draw() {
  const open = (tab) => {
    app.tab = tab;
    draw();
  };
  show(byId("tabs"), Object.keys(views()).map((tab) =>
    html("button", { role: "tab", "aria-selected": tab === app.tab, onclick: () => open(tab) }, tab)));
  byId("tooltip").hidden = true;
  // The view gets what room the panes leave, so it comes last.
  drawPasses();
  drawDetails();
  drawTimeline();
  const scrolled = app.drawnTab === app.tab && document.querySelector(".sheet")?.scrollTop;
  views()[(app.drawnTab = app.tab)](byId("view"));
  if (scrolled) document.querySelector(".sheet").scrollTop = scrolled;
}

function select(item) {
  Object.assign(app, { selected: item, isSearching: false });
  for (const group of item ? ancestors(item) : []) app.opened.set(group.key, true);
  draw();
}

/** What stands for the selection in another graph: the same cell, or a node from the same line. */
function counterpart(item, graph) {
  if (!item) return null;
  if (isGroup(item)) return graph.nodes.flatMap((node) => [...ancestors(node)]).find((x) => x.key === item.key);
  const near = graph.root.nodes.filter((node) =>
    node.scope === item.scope && node.phase === item.phase && node.location?.line === item.location?.line);
  return near.find((node) => node.op === item.op && node.type === item.type)
    ?? near.find((node) => node.op === item.op) ?? near[0];
}

async function goTo(number, id) {
  if (!(number in app.index.stages)) return;
  app.wanted = number;
  const stage = await loadStage(number);
  if (app.wanted !== number) return;
  const item = id === undefined ? counterpart(app.selected, stage.graph) : stage.graph.nodes[id];
  camera.isSet &&= app.opened.size > 0;
  app.stage = stage;
  findNodes();
  if (item) select(item);
  else {
    app.selected = null;
    draw();
  }
}

function onKey(event) {
  const isTyping = event.target === byId("search");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") search("");
  else if (isTyping) return event.key === "Enter" && nextMatch();
  else if (event.key === "/") byId("search").select();
  else if (event.key === "ArrowLeft") goTo(app.wanted - 1);
  else if (event.key === "ArrowRight") goTo(app.wanted + 1);
  else return;
  event.preventDefault();
}

function drawFacts() {
  const { tensors, schedule, kernels } = app.index, root = app.scheduled?.root;
  const entries = [
    root?.flops && [flops(root.flops), "a run"],
    root?.seconds && [duration(root.seconds), "measured"],
    kernels.length && [count(sum(kernels, (kernel) => kernel.nodes.length)), "kernels"],
    schedule && [bytes(schedule.arena), "arena"],
    schedule?.state && [bytes(schedule.state), "state"],
    schedule?.ranks > 1 && [schedule.ranks, "ranks"],
    tensors.length && [count(tensors.length), `tensors of ${bytes(sum(tensors, (tensor) => tensor.bytes))}`],
  ];
  show(byId("facts"), entries.filter(Boolean).map(([value, name]) => html("span", {}, html("b", {}, value), ` ${name}`)));
}

async function start() {
  app.index = await unpack("index");
  app.tab = Object.keys(views())[0];
  if (app.index.stages.length) {
    app.stage = await loadStage((app.wanted = app.index.first));
    app.scheduled = await loadGraph(app.index.stages.at(-1).graph);
  }
  drawFacts();
  draw();
  byId("search").addEventListener("input", (event) => search(event.target.value));
  addEventListener("keydown", onKey);
  addEventListener("resize", draw);
}

start();
