// The arena: each buffer as a rectangle, by its lifetime and its address.

function memoryView(view) {
  const { buffers, arena } = app.index.schedule, steps = scheduledSteps(), { nodes } = app.scheduled;
  const width = view.clientWidth - 56, height = Math.max(0.62 * view.clientHeight, 200), left = 56;
  const x = (share) => left + share * (width - left);
  const y = (offset) => 6 + (height - 12) * (1 - offset / (arena || 1));
  const about = (buffer) => `${buffer.type}, ${bytes(buffer.bytes)} at ${count(buffer.offset)}`;
  const rectangle = (buffer) => {
    const node = nodes[buffer.node], start = x(steps[buffer.first].start);
    return svg("rect", {
      class: classes({ buffer: true, selected: node && node === app.selected }),
      style: `--phase: var(--${node?.phase ?? "plain"})`,
      x: start, width: Math.max(x(steps[buffer.last].stop) - start, 1),
      y: y(buffer.offset + buffer.bytes), height: y(0) - y(buffer.bytes),
      onpointermove: (event) => tooltip(event, [about(buffer), node?.title, node?.scope].join("\n")),
      onpointerleave: (event) => tooltip(event),
      onclick: () => selectScheduled(node),
    });
  };
  const levels = [0, 0.25, 0.5, 0.75, 1].map((share) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(share * arena), y2: y(share * arena) }),
    svg("text", { x: left - 8, y: y(share * arena), "text-anchor": "end" }, bytes(share * arena)),
  ]);
  const visible = buffers.filter((buffer) => y(0) - y(buffer.bytes) > 0.1);
  show(view, html("div", { class: "sheet" },
    html("h2", {}, "The arena"),
    html("p", { class: "faint" }, `${plural(buffers.length, "buffer")}, by address and over the schedule. State lies outside.`),
    svg("svg", { class: "chart", width, height }, levels, visible.map(rectangle)),
    section("Live at the peak", liveAtPeak(steps))));
}

function liveAtPeak(steps) {
  const highest = most(steps, (step) => step.live), peak = steps.findIndex((step) => step.live === highest);
  const live = app.index.schedule.buffers.filter(({ first, last }) => first <= peak && peak <= last);
  const maker = (buffer) => app.scheduled.nodes[buffer.node];
  return table([
    { title: "First written by", cell: (buffer) => maker(buffer)?.title ?? "the caller, or a move" },
    { title: "Cell", cell: (buffer) => maker(buffer)?.scope },
    { title: "Type", cell: (buffer) => buffer.type },
    { title: "Size", number: true, cell: (buffer) => bytes(buffer.bytes) },
  ], live.sort((a, b) => b.bytes - a.bytes), (buffer) => selectScheduled(maker(buffer)));
}
