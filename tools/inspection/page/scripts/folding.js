// Folds nodes into a tree of groups by their paths. Edges join only siblings, so that each open
// group can be laid out alone, however large the whole graph is.

const MOST_CHILDREN = 120, MOST_WIRES = 8;

const isGroup = (item) => "children" in item;

function newGroup(parent, label, key) {
  return { parent, label, key, children: [], calls: new Map(), next: new Map() };
}

/** The nodes are in an order in which they can run. */
function foldByCell(nodes) {
  const root = newGroup(null, "", "");
  const floating = new Set();
  for (const node of nodes) {
    if (floats(node, floating)) floating.add(node);
    else place(root, node);
  }
  for (const node of [...floating].reverse()) (node.parent = node.users[0].parent).children.push(node);
  tidy(root);
  for (const node of nodes) for (const input of wiredInputs(node)) connect(input, node);
  unwireHubs(root);
  return root;
}

/** What is made of constants gets shared by all the layers, and would tie them in a knot. */
const wiredInputs = (node) => node.inputs.filter((input) => !input.isFixed || input.path === node.path);

/** Such as a reshaped weight, or a ReLU's mask. Only its user tells which call of a cell it is of. */
const floats = (node, floating) =>
  node.users[0]?.path === node.path
  && node.inputs.every((input) => input.phase !== node.phase || floating.has(input));

/** The child of `group` that is or holds `item`, if any. */
function childHolding(group, item) {
  while (item && item.parent !== group) item = item.parent;
  return item;
}

function place(root, node) {
  let group = root;
  for (const label of node.path) {
    const sources = sourcesIn(group, node);
    const calls = group.calls.get(label) ?? [];
    // A cell that is called again on what came of its own result is drawn again: no cycle.
    const isPhase = group === root && node.phase !== "whole";
    if (!calls.length || (!isPhase && leadsTo(group, calls.at(-1), sources))) {
      calls.push(newGroup(group, label, `${group.key}\n${label}\t${calls.length}`));
      calls.at(-1).isCell = !isPhase;
      group.calls.set(label, calls);
      group.children.push(calls.at(-1));
    }
    follow(group, sources, calls.at(-1));
    group = calls.at(-1);
  }
  follow(group, sourcesIn(group, node), node);
  node.parent = group;
  group.children.push(node);
}

const sourcesIn = (group, node) =>
  new Set(wiredInputs(node).map((input) => childHolding(group, input)).filter(Boolean));

function follow(group, sources, target) {
  for (const source of sources) {
    if (source !== target) group.next.set(source, (group.next.get(source) ?? new Set()).add(target));
  }
}

function leadsTo(group, start, goals) {
  const isNew = (goal) => goal !== start && !group.next.get(goal)?.has(start);
  if (![...goals].some(isNew)) return false;
  const reached = new Set(group.next.get(start));
  for (const item of reached) {
    if (goals.has(item)) return true;
    for (const later of group.next.get(item) ?? []) reached.add(later);
  }
  return false;
}

/** Drops groups of one, splits those that are too large to draw, and adds up what each holds. */
function tidy(group) {
  group.children = group.children.map((child) => (isGroup(child) ? unwrapped(tidy(child)) : child));
  group.children.sort((a, b) => nodesOf(a)[0].id - nodesOf(b)[0].id);
  while (group.children.length > MOST_CHILDREN) group.children = inRuns(group);
  return summed(group);
}

function unwrapped(group) {
  const [only, ...others] = group.children;
  if (others.length || !group.isCell) return group;
  only.label = only.label === undefined ? group.label : `${group.label}.${only.label}`;
  return only;
}

function inRuns({ children, key }) {
  const runs = [], length = MOST_CHILDREN / 2;
  for (let first = 0; first < children.length; first += length) {
    const members = children.slice(first, first + length);
    const label = `${first + 1} to ${first + members.length}`;
    const run = newGroup(null, label, `${key}\n${label} of ${children.length}`);
    runs.push(summed(Object.assign(run, { children: members })));
  }
  return runs;
}

const nodesOf = (item) => (isGroup(item) ? item.nodes : [item]);

function summed(group) {
  for (const child of group.children) child.parent = group;
  group.nodes = group.children.flatMap(nodesOf);
  group.flops = sum(group.children, (child) => child.flops);
  group.seconds = sum(group.children, (child) => child.seconds);
  group.phase = group.nodes[0]?.phase;
  group.edges = new Map();
  return group;
}

function connect(source, target) {
  for (let to = target; to.parent; to = to.parent) {
    const from = childHolding(to.parent, source);
    if (!from) continue;
    to.parent.edges.set(from, (to.parent.edges.get(from) ?? new Set()).add(to));
    return;
  }
}

/** Such as a learning rate. Its wires would spread all of its readers out in one row. */
function unwireHubs(group) {
  for (const [from, targets] of group.edges) if (targets.size > MOST_WIRES) group.edges.delete(from);
  const wires = [...group.edges.values()].flatMap((targets) => [...targets].map((to) => ({ targets, to })));
  for (const [to, arriving] of grouped(wires, (wire) => wire.to)) {
    if (arriving.length > MOST_WIRES) for (const { targets } of arriving) targets.delete(to);
  }
  group.children.filter(isGroup).forEach(unwireHubs);
}

function* ancestors(item) {
  for (let group = item.parent; group?.parent; group = group.parent) yield group;
}

/** Open at first: the forward and backward passes, and a cell that is nearly all of its parent. */
function isOpen(group) {
  if (app.opened.has(group.key)) return app.opened.get(group.key);
  if (!group.parent) return true;
  if (group.phase === "update") return false;
  if (!group.parent.parent && group.phase !== "whole") return true;
  const isBulk = group.nodes.length > 0.6 * group.parent.nodes.length;
  return isBulk && group.children.length <= 24;
}
