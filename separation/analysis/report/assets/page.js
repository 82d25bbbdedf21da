// Draws the summary plots, and shows a trial's details when its row is selected.
// Recorded strings are inserted only as text nodes, never as HTML.

const getById = (id) => document.getElementById(id);
const getPlotWidth = (element) => Math.max(element.clientWidth, 360);
const rows = [...getById("rows").children];
let selectedRow = null;

for (const figure of document.querySelectorAll("[data-success]")) {
  const { task, labels, rows } = JSON.parse(figure.dataset.success);
  drawIntervalPlot(figure, {
    name: `${task} success`, title: `Success of ${task}, with 95 % intervals`,
    width: getPlotWidth(figure), labels,
    rows: rows.map((row) => ({ label: `${row.by} ${row.value}`.trim(), cells: row.cells })),
  });
}

for (const figure of document.querySelectorAll("[data-latency]")) {
  const { task, curves } = JSON.parse(figure.dataset.latency);
  const lines = curves.filter(({ points }) => points.length).map(({ name, points }, i) => ({
    name, colour: i + 1, x: points.map(([ms]) => ms), y: points.map(([, fraction]) => 100 * fraction),
  }));
  const title = "Ticks within a latency (%)", xLabel = "Latency (ms)";
  if (lines.length) {
    drawLinePlot(figure, { name: `${task} latency`, title, width: getPlotWidth(figure), xLabel, lines });
  }
}

// Inverts encode_plots in plots.py: base64, then deflate, then JSON.
async function decodePlots(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

async function showTrial(row) {
  selectedRow?.removeAttribute("aria-current");
  (selectedRow = row).setAttribute("aria-current", "true");
  const content = row.querySelector("template").content.cloneNode(true);
  const encoded = content.querySelector("[data-plots]").dataset.plots;
  const decoded = encoded ? await decodePlots(encoded) : { time_ms: [], plots: [] };
  if (selectedRow !== row) return;
  getById("detail").replaceChildren(content);
  const x = decoded.time_ms.map((ms) => ms / 1000);
  for (const { title, unit, low, step, lines } of decoded.plots) {
    const figure = getById("detail").appendChild(document.createElement("figure"));
    const dequantise = (level) => (level < 0 ? null : low + step * level);
    drawLinePlot(figure, {
      name: `${row.querySelector(".id").textContent} ${title}`,
      title: unit ? `${title} (${unit})` : title,
      width: getPlotWidth(figure), xLabel: "Time (s)", bands: decoded.phases,
      lines: lines.map((line) => ({ ...line, x, y: line.values.map(dequantise) })),
    });
  }
}

function filterRows() {
  const query = getById("search").value.toLowerCase(), kind = getById("kind").value;
  for (const row of rows) {
    const matches = row.textContent.toLowerCase().includes(query);
    row.hidden = !matches || (kind !== "" && !row.classList.contains(kind));
  }
  getById("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

getById("search").oninput = getById("kind").onchange = filterRows;
for (const row of rows) row.onclick = () => showTrial(row);
getById("rows").onkeydown = (event) => {
  const visible = rows.filter((row) => !row.hidden);
  const next = visible[visible.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  showTrial(next);
};
filterRows();
showTrial(rows.find((row) => row.classList.contains("failure")) ?? rows[0]);
