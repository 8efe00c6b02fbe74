// Draws the open part of the graph.

const KINDS = {
  product: "convolution, matmul", reduction: "pool, reduction", quantizer: "quantizer",
  collective: "collective", control: "control, effect", input: "input",
};

/** Where each drawn group and node lies. */
const boxes = new Map();

function graphView(view) {
  const world = svg("g"), { root, nodes } = app.stage.graph;
  const arrow = svg("marker",
    { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L6 3L0 6z" }));
  const canvas = svg("svg", { id: "graph", onclick: () => select(null) }, arrow, world);
  const kinds = Object.entries(KINDS).filter(([kind]) => nodes.some((node) => node.kind === kind));
  const heat = root.seconds ? { heat: "measured time" } : {};
  show(view, canvas, legend({ ...Object.fromEntries(kinds), ...heat }),
    html("div", { class: "tools" },
      tool("−", () => camera.zoom(0.8)), tool("+", () => camera.zoom(1.25)),
      tool("Fit", () => camera.fit(measure(root))), tool("Fold", refold)));
  camera.attach(canvas, world);
  drawGraph();
  if (camera.isSet) camera.move(camera.x, camera.y);
  else {
    camera.fit(measure(root), 0.8);
    const cards = nodes.map((node) => boxes.get(inSight(node)));
    if (nodes.length) camera.include(cards.reduce((top, box) => (box.y < top.y ? box : top)), true);
  }
  if (boxes.has(app.selected)) camera.include(boxes.get(app.selected), camera.root === root);
  camera.root = root;
}

/** The node itself, or the folded group that hides it. */
const inSight = (node) => [node, ...ancestors(node)].find((item) => boxes.has(item));

function refold() {
  app.opened.clear();
  camera.isSet = false;
  select(null);
}

function drawGraph() {
  boxes.clear();
  const contents = drawContents(app.stage.graph.root, 0, 0);
  show(camera.world, drawTraces(), contents);
}

function drawContents(group, left, top) {
  const { places, wires } = measure(group);
  const slowest = most(group.children, (child) => child.seconds);
  return [
    wires.map((points) => svg("path", { class: "wire", d: curve(points, left, top) })),
    places.map(({ item, x, y, width, height }) => {
      const box = { x: left + x, y: top + y, width, height };
      boxes.set(item, box);
      return isGroup(item) && isOpen(item) ? drawFrame(item, box) : drawCard(item, box, slowest);
    }),
  ];
}

function curve(points, left, top) {
  const at = (x, y) => `${(left + x).toFixed(1)} ${(top + y).toFixed(1)}`;
  const pieces = points.slice(1).map(({ x, y }, n) => {
    const from = points[n], middle = (from.y + y) / 2;
    if (from.y === y) return "";
    // A turn ends in a short straight, which aims the arrow.
    const turned = y - Math.sign(y - from.y) * 5;
    return from.x === x ? `L${at(x, y)}` : `C${at(from.x, middle)} ${at(x, from.y)} ${at(x, turned)}L${at(x, y)}`;
  });
  return `M${at(points[0].x, points[0].y)}${pieces.join("")}`;
}

const countIn = (item, nodes) => (nodes.size ? sum(nodesOf(item), (node) => +nodes.has(node)) : 0);

function pressable(item) {
  const press = (event) => {
    event.stopPropagation();
    if (isGroup(item)) toggle(item);
    else select(item);
  };
  const onkeydown = (event) => event.key === "Enter" && press(event);
  return { role: "button", tabindex: 0, "aria-label": item.label ?? item.title, onclick: press, onkeydown };
}

function drawCaption(item, { x, y, width }, sign) {
  const { name, note } = caption(item), middle = y + CARD_HEIGHT / 2;
  const added = isGroup(item) && countIn(item, app.stage.added);
  return [
    sign && svg("text", { class: "sign", x: x + 9, y: middle }, sign),
    svg("text", { class: "name", x: x + (sign ? 22 : 12), y: middle }, name),
    svg("text", { class: "end", x: x + width - 9, y: middle },
      added > 0 && svg("tspan", { class: "added" }, `+${added}\u2002`), note),
  ];
}

function drawCard(item, box, slowest) {
  const folded = isGroup(item), selected = item === app.selected;
  const flags = { card: true, folded, selected, new: app.stage.added.has(item), found: countIn(item, app.found) };
  const style = `--phase: var(--${item.phase}); --kind: var(--${item.kind ?? "plain"})`;
  const { x, y, width, height } = box;
  return svg("g", { class: classes(flags), style, ...pressable(item) },
    svg("rect", { class: "box", rx: 5, ...box }),
    !folded && svg("rect", { class: "stripe", x: x + 3, y: y + 5, width: 3, height: height - 10, rx: 1.5 }),
    item.seconds > 0 && svg("rect", {
      class: "heat", x: x + 9, y: y + height - 4, height: 2, rx: 1,
      width: ((width - 18) * item.seconds) / slowest,
    }),
    drawCaption(item, box, folded && "▸"));
}

function drawFrame(group, box) {
  const flags = { frame: true, selected: group === app.selected };
  return svg("g", { class: classes(flags), style: `--phase: var(--${group.phase})` },
    svg("rect", { class: "box", rx: 8, ...box }),
    svg("g", { class: "lid", ...pressable(group) },
      svg("rect", { ...box, height: LID_HEIGHT }), drawCaption(group, box, "▾")),
    drawContents(group, box.x, box.y));
}

/** Wires end at a group's frame. These show where a selected node's values really come and go. */
function drawTraces() {
  const node = app.selected;
  if (!node || isGroup(node) || !boxes.has(node)) return [];
  const others = new Set([...node.inputs, ...node.users].map(inSight));
  const isWired = (other) => node.parent.edges.get(node)?.has(other) || node.parent.edges.get(other)?.has(node);
  return [...others].filter((other) => !isWired(other)).slice(0, 40).map((other) => {
    const [a, b] = [boxes.get(node), boxes.get(other)];
    // The facing sides, or both right sides if one box is above the other.
    const [sideA, sideB] = b.x > a.x + a.width ? [1, -1] : a.x > b.x + b.width ? [-1, 1] : [1, 1];
    const port = (box, side, out) =>
      `${box.x + (box.width * (1 + side)) / 2 + side * out} ${box.y + CARD_HEIGHT / 2}`;
    const d = `M${port(a, sideA, 0)}C${port(a, sideA, 50)} ${port(b, sideB, 50)} ${port(b, sideB, 0)}`;
    return svg("path", { class: "trace", d });
  });
}

/** The group stays under the pointer while the picture changes around it. */
function toggle(group) {
  const before = boxes.get(group);
  app.opened.set(group.key, !isOpen(group));
  app.selected = group;
  drawGraph();
  const after = boxes.get(group), shift = before.x + before.width / 2 - after.x - after.width / 2;
  camera.move(camera.x + shift * camera.scale, camera.y + (before.y - after.y) * camera.scale);
  drawDetails();
  drawTimeline();
}
