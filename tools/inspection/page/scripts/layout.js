// Sizes and places the children of each open group, with dagre.

const CARD_HEIGHT = 26, LID_HEIGHT = 28, PADDING = 12, GAP = 16, LONGEST_LABEL = 44;
const PHASES = ["forward", "backward", "update"];

const ruler = document.createElement("canvas").getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;

function textWidth(text, font) {
  ruler.font = `${font} ${FONT}`;
  return ruler.measureText(text).width;
}

const shortened = (text) =>
  text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;

/** What a card says: a name, and a fainter note. */
function caption(item) {
  const cost = item.seconds ? duration(item.seconds) : item.flops ? flops(item.flops) : "";
  // A member of a sequence is named by a bare number.
  const isMember = /^\d+(\.|$)/.test(item.label ?? "") && item.parent.isCell;
  const label = isMember ? `${item.parent.label.split(".").at(-1)}.${item.label}` : item.label;
  const parts = isGroup(item)
    ? [label, plural(item.nodes.length, "node"), cost]
    : [label, item.title, item.seconds ? cost : item.type.split(" ")[0]];
  const [name, ...notes] = parts.filter(Boolean).map(shortened);
  return { name: name ?? "", note: notes.join(" · ") };
}

function captionWidth(item) {
  const { name, note } = caption(item);
  const badge = isGroup(item) ? 36 : 0;
  return Math.ceil(textWidth(name, "600 12px") + textWidth(note, "11px")) + 36 + badge;
}

/** {width, height}, and for an open group its `places` and `wires`, relative to its corner. */
function measure(item) {
  if (!isGroup(item) || !isOpen(item)) {
    return (item.card ??= { width: captionWidth(item), height: CARD_HEIGHT });
  }
  const sizes = item.children.map(measure);
  const shape = sizes.map(({ width, height }) => `${width}x${height}`).join();
  if (item.layout?.shape !== shape) item.layout = { shape, ...arrange(item, sizes) };
  return item.layout;
}

function arrange(group, sizes) {
  const sizeOf = new Map(group.children.map((child, n) => [child, sizes[n]]));
  evenOut(sizeOf);
  const hasPhases = !group.parent && PHASES.includes(group.phase);
  const inOrder = (a, b) => PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase);
  const blocks = hasPhases
    ? [...group.children].sort(inOrder).map((child) => layered(group, [child], sizeOf))
    : components(group).map((members) => layered(group, members, sizeOf));
  const packed = hasPhases ? shelved(blocks, Infinity, 2 * GAP) : shelved(blocks, shelfWidth(blocks), GAP);
  const width = Math.max(packed.width + 2 * PADDING, captionWidth(group));
  const whole = { width, height: packed.height + LID_HEIGHT + PADDING, places: [], wires: [] };
  return merge(whole, packed, (width - packed.width) / 2, LID_HEIGHT);
}

/** Cards of nearly one width get the same, so that a chain of layers reads as a column. */
function evenOut(sizeOf) {
  const cards = [...sizeOf].filter(([, size]) => !size.places);
  const widest = most(cards, ([, size]) => size.width);
  for (const [child, size] of cards) {
    if (size.width > 0.55 * widest) sizeOf.set(child, { ...size, width: widest });
  }
}

function components(group) {
  const neighbours = new Map(group.children.map((child) => [child, []]));
  for (const [from, targets] of group.edges) {
    for (const to of targets) {
      neighbours.get(from).push(to);
      neighbours.get(to).push(from);
    }
  }
  const left = new Set(group.children), found = [];
  for (const first of left) {
    const members = new Set([first]);
    for (const member of members) {
      left.delete(member);
      for (const other of neighbours.get(member)) members.add(other);
    }
    found.push(group.children.filter((child) => members.has(child)));
  }
  return found.sort((a, b) => b.length - a.length);
}

function layered(group, members, sizeOf) {
  if (members.length === 1) {
    const { width, height } = sizeOf.get(members[0]);
    return { width, height, places: [{ item: members[0], x: 0, y: 0, width, height }], wires: [] };
  }
  // Gradients flow upwards, so that the backward pass mirrors the forward pass beside it.
  const rankdir = group.phase === "backward" ? "BT" : "TB";
  const forks = members.some((item) => group.edges.get(item)?.size > 1), ranksep = forks ? 24 : 14;
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir, ranksep, nodesep: GAP, edgesep: 8 });
  const names = new Map(members.map((item, n) => [item, String(n)]));
  for (const [item, name] of names) {
    graph.setNode(name, { width: sizeOf.get(item).width, height: sizeOf.get(item).height });
  }
  for (const [from, name] of names) {
    for (const to of group.edges.get(from) ?? []) graph.setEdge(name, names.get(to), {});
  }
  dagre.layout(graph);
  const places = members.map((item) => {
    const { x, y, width, height } = graph.node(names.get(item));
    return { item, x: x - width / 2, y: y - height / 2, width, height };
  });
  const rows = grouped(graph.nodes().map((name) => graph.node(name)), (box) => box.y);
  const rowHeights = new Map(rows.map(([y, row]) => [y, most(row, (box) => box.height)]));
  const wires = graph.edges().map((edge) =>
    route(graph.node(edge.v), graph.edge(edge).points.slice(1, -1), graph.node(edge.w), rowHeights));
  // Dagre's own extent leaves out the wires that pass outside.
  const xs = [...wires.flat().map(({ x }) => x), 0, graph.graph().width];
  const left = -most(xs, (x) => -x), width = most(xs, (x) => x) - left;
  return merge({ width, height: graph.graph().height, places: [], wires: [] }, { places, wires }, -left, 0);
}

/** Dagre's lines cut across tall neighbours. These pass each row straight, and turn between rows. */
function route(from, bends, to, rowHeights) {
  const down = Math.sign(to.y - from.y), passed = bends.filter(({ y }) => rowHeights.has(y));
  const edge = (x, y, side, height = rowHeights.get(y)) => ({ x, y: y + (side * down * height) / 2 });
  const port = (box, toward) => {
    const reach = box.width / 2 - 14;
    return Math.min(Math.max(toward, box.x - reach), box.x + reach);
  };
  const end = port(to, (passed.at(-1) ?? from).x), start = port(from, passed[0]?.x ?? end);
  return [
    edge(start, from.y, 1, from.height), edge(start, from.y, 1),
    ...passed.flatMap(({ x, y }) => [edge(x, y, -1), edge(x, y, 1)]),
    edge(end, to.y, -1), edge(end, to.y, -1, to.height),
  ];
}

function shelfWidth(blocks) {
  const area = sum(blocks.slice(1), ({ width, height }) => (width + GAP) * (height + GAP));
  return Math.max(Math.sqrt(area), most(blocks, (block) => block.width));
}

/** Blocks side by side, in rows no wider than `limit`. */
function shelved(blocks, limit, gap) {
  const whole = { width: 0, height: 0, places: [], wires: [] };
  let x = 0, y = 0;
  for (const block of blocks) {
    if (x && x + block.width > limit) [x, y] = [0, whole.height + gap / 2];
    merge(whole, block, x, y);
    whole.width = Math.max(whole.width, x + block.width);
    whole.height = Math.max(whole.height, y + block.height);
    x += block.width + gap;
  }
  return whole;
}

function merge(whole, part, dx, dy) {
  const moved = (point) => ({ ...point, x: point.x + dx, y: point.y + dy });
  whole.places.push(...part.places.map(moved));
  whole.wires.push(...part.wires.map((wire) => wire.map(moved)));
  return whole;
}
