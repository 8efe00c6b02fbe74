// The table of kernels, the costliest first, and their loops.

function kernelsView(view) {
  const kernels = app.index.kernels.map((kernel, number) =>
    ({ ...kernel, number, node: app.scheduled.nodes[kernel.nodes[0]] }));
  const total = sum(kernels, (kernel) => kernel.seconds), slowest = most(kernels, (kernel) => kernel.seconds);
  const rate = ({ node }, amount) => (node.seconds && amount ? (amount / node.seconds / 1e9).toFixed(1) : "");
  const measured = [
    { title: "A call", number: true, cell: ({ node }) => duration(node.seconds / node.turns) },
    { title: "GFLOP/s", number: true, cell: (kernel) => rate(kernel, kernel.node.flops) },
    { title: "GB/s", number: true, cell: (kernel) => rate(kernel, kernel.node.traffic) },
    { title: "Share", number: true, cell: (kernel) => percent(kernel.seconds / total) },
    { title: "", cell: ({ seconds }) => html("i", { class: "meter", style: `width: ${(50 * seconds) / slowest}px` }) },
  ];
  const counted = [
    { title: "Arithmetic", number: true, cell: ({ node }) => (node.flops ? flops(node.flops) : "") },
    { title: "Traffic", number: true, cell: ({ node }) => bytes(node.traffic) },
  ];
  const shown = kernels.filter((kernel) => matchesQuery(`${kernel.title} ${kernel.node.scope}`));
  shown.sort((a, b) => b.seconds - a.seconds || b.node.flops - a.node.flops || b.node.traffic - a.node.traffic);
  show(view, html("div", { class: "sheet" },
    !total && html("p", { class: "faint" }, "Run with both --dump-ir and --profile to see times here."),
    table([
      { title: "No.", number: true, cell: (kernel) => kernel.number },
      { title: "Kernel and its first cell", cell: (kernel) => [kernel.title, html("div", {}, faint(kernel.node.scope))] },
      { title: "Uses", number: true, cell: (kernel) => kernel.nodes.length },
      ...(total ? measured : counted),
    ], shown, (kernel) => selectScheduled(kernel.node))));
}

async function kernelSource(number) {
  return html("pre", {}, await unpack(`kernel${number}`));
}
