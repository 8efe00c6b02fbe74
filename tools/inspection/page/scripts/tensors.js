// The table of stored tensors.

function histogram(counts) {
  const tallest = most(counts, (n) => n) || 1;
  const bars = counts.map((n, bin) => `M${3 * bin} 18v${-(n ? Math.max((18 * n) / tallest, 1) : 0)}h2.5V18z`);
  return svg("svg", { class: "histogram", width: 3 * counts.length, height: 18 }, svg("path", { d: bars.join("") }));
}

function tensorsView(view) {
  const statistic = (title, key) =>
    ({ title, number: true, cell: (tensor) => tensor[key] !== null && String(Number(tensor[key].toPrecision(3))) });
  const faults = (tensor) => tensor.not_finite > 0 && html("b", { class: "removed" }, ` ${count(tensor.not_finite)} not finite`);
  show(view, html("div", { class: "sheet" }, !app.stage && notes(), table([
    { title: "Name", cell: (tensor) => [tensor.name, faults(tensor)] },
    { title: "Type", cell: (tensor) => tensor.type },
    { title: "Size", number: true, cell: (tensor) => bytes(tensor.bytes) },
    statistic("Least", "min"), statistic("Mean", "mean"), statistic("Greatest", "max"),
    statistic("Deviation", "std"),
    { title: "Values", cell: (tensor) => tensor.histogram && histogram(tensor.histogram) },
  ], app.index.tensors.filter((tensor) => matchesQuery(tensor.name)))));
}
