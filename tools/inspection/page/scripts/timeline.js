// The strip under the view: live memory over the schedule, and each bucket's trip against it.

const AXIS = 150, MEMORY_HEIGHT = 64, LANE = 15, MOST_LANES = 6;

/** The schedule, with each step's node, phase, and extent from 0 to 1 by time or by count. */
function scheduledSteps() {
  const { steps } = app.index.schedule, nodes = app.scheduled.nodes;
  const byTime = app.byTime && app.scheduled.root.seconds > 0;
  let now = 0, phase = steps.map((step) => nodes[step.node]?.phase).find(Boolean) ?? "whole";
  const placed = steps.map((step) => {
    const node = nodes[step.node], start = now;
    now += byTime ? (node?.seconds ?? 0) : 1;
    phase = node?.phase ?? phase;
    return { ...step, node, phase, start, stop: now };
  });
  return placed.map((step) => ({ ...step, start: step.start / now, stop: step.stop / now }));
}

const selectScheduled = (node) => node && goTo(app.index.stages.length - 1, node.id);

function drawTimeline() {
  const strip = byId("timeline"), { schedule } = app.index;
  strip.hidden = !schedule;
  if (!schedule) return;
  const steps = scheduledSteps(), width = strip.clientWidth - 32;
  const x = (share) => AXIS + share * (width - AXIS);
  const lanes = Math.min(schedule.buckets.length, MOST_LANES);
  const height = MEMORY_HEIGHT + 14 + lanes * LANE;
  const chart = svg("svg", { class: "chart", width, height },
    memoryCurve(steps, x), bucketLanes(steps, x), pins(steps, x, height));
  followPointer(chart, steps, x, height);
  show(strip, timelineCaption(steps), chart);
}

function timelineCaption(steps) {
  const { schedule } = app.index, { seconds } = app.scheduled.root;
  const phases = PHASES.filter((phase) => steps.some((step) => step.phase === phase));
  const trips = schedule.buckets.length ? { collective: "in flight" } : {};
  const switchAxis = () => {
    app.byTime = !app.byTime;
    draw();
  };
  const extent = seconds && app.byTime ? `${duration(seconds)} of kernels` : plural(steps.length, "step");
  return html("div", { class: "caption" },
    html("b", {}, "Schedule"),
    faint(`${extent} · at most ${bytes(most(steps, (step) => step.live))} live in an arena of ${bytes(schedule.arena)}`),
    legend({ ...Object.fromEntries(phases.map((phase) => [phase, phase])), ...trips }),
    seconds > 0 && tool(app.byTime ? "By step" : "By time", switchAxis));
}

function memoryCurve(steps, x) {
  const peak = most(steps, (step) => step.live) || 1, floor = MEMORY_HEIGHT + 6;
  const column = (step) =>
    `M${x(step.start)} ${floor}V${floor - (MEMORY_HEIGHT * step.live) / peak}H${x(step.stop)}V${floor}z`;
  const level = (y, label) => [
    svg("line", { class: "grid", x1: AXIS, x2: x(1), y1: y, y2: y }),
    svg("text", { x: AXIS - 8, y, "text-anchor": "end" }, label),
  ];
  return [
    level(6, bytes(peak)), level(floor, "0"),
    svg("text", { x: 0, y: floor / 2 }, "Live memory"),
    grouped(steps, (step) => step.phase).map(([phase, own]) =>
      svg("path", { class: "area", style: `--phase: var(--${phase})`, d: own.map(column).join("") })),
  ];
}

/** Pale while the bucket's operands are being made, and solid from its start to its wait. */
function bucketLanes(steps, x) {
  const { buckets } = app.index.schedule, isCrowded = buckets.length > MOST_LANES;
  const pitch = isCrowded ? (MOST_LANES * LANE) / buckets.length : LANE;
  const total = `${plural(buckets.length, "message")}, ${bytes(sum(buckets, (bucket) => bucket.bytes))}`;
  const top = MEMORY_HEIGHT + 14;
  return [isCrowded && svg("text", { x: 0, y: top + 8 }, total), buckets.map((bucket, n) => {
    const y = top + n * pitch, height = Math.max(pitch - 5, 1);
    const bar = (name, first, last) => {
      const width = Math.max(x(steps[last].stop) - x(steps[first].start), 3);
      return svg("rect", { class: name, x: Math.min(x(steps[first].start), x(1) - 3), y, width, height, rx: 2 });
    };
    return svg("g", { class: "bucket" },
      !isCrowded && svg("text", { x: 0, y: y + height / 2 }, bucket.op),
      !isCrowded && svg("text", { x: AXIS - 8, y: y + height / 2, "text-anchor": "end" }, bytes(bucket.bytes)),
      bar("filling", bucket.first, bucket.start), bar("flight", bucket.start, bucket.wait));
  })];
}

function pins(steps, x, height) {
  const chosen = new Set(app.selected ? nodesOf(app.selected) : []);
  const isOne = chosen.size === 1;
  return steps.filter((step) => chosen.has(step.node)).map((step) => {
    const at = x((step.start + step.stop) / 2), [y1, y2] = isOne ? [0, height] : [0, 5];
    return svg("line", { class: "pin", x1: at, x2: at, y1, y2 });
  });
}

function followPointer(chart, steps, x, height) {
  const cursor = svg("line", { class: "cursor", y1: 0, y2: height, visibility: "hidden" });
  const stepAt = (event) => {
    const at = event.clientX - chart.getBoundingClientRect().left;
    return at >= AXIS ? steps.find((step) => x(step.stop) >= at) : undefined;
  };
  const hover = (event, step) => {
    const at = step ? x((step.start + step.stop) / 2) : 0;
    fill(cursor, { x1: at, x2: at, visibility: step ? "visible" : "hidden" }, []);
    tooltip(event, step && describeStep(step, steps.indexOf(step)));
  };
  fill(chart, {
    onpointermove: (event) => hover(event, stepAt(event)),
    onpointerleave: (event) => hover(event),
    onclick: (event) => selectScheduled(stepAt(event)?.node),
  }, [cursor]);
}

function describeStep({ node, live }, number) {
  const flying = app.index.schedule.buckets.filter(({ start, wait }) => start <= number && number <= wait);
  return [
    `Step ${number + 1}: ${node?.title ?? "move"}`, node?.scope,
    `${bytes(live)} live${node?.seconds ? `, ${duration(node.seconds)}` : ""}`,
    ...flying.slice(0, 4).map((x) => `${x.op} of ${plural(x.tensors, "tensor")}, ${bytes(x.bytes)}`),
  ].filter(Boolean).join("\n");
}
