// SVG plots. All styles are attributes, so that an exported plot needs no style sheet.
"use strict";

const TEXT_COLOUR = "#1c2330", GRID_COLOUR = "#e1e5eb";
// The Okabe-Ito palette, which is distinguishable with colour blindness.
const COLOURS = [TEXT_COLOUR, "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const CHAR_WIDTH_PX = 6.2, PNG_SCALE = 4;
const getColour = (index) => COLOURS[index && 1 + ((index - 1) % (COLOURS.length - 1))];
const truncateText = (text, maxLength) => (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);

function appendSvg(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}

function computeAxisTicks(low, high, approximateCount) {
  const minStep = (high - low) / approximateCount, power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => +((first + i) * step).toPrecision(10));
}

function getStrokeAttributes(line) {
  return {
    fill: "none",
    stroke: getColour(line.colour),
    "stroke-width": line.style === "thin" ? 0.8 : 1.6,
    "stroke-opacity": line.style === "thin" ? 0.6 : 1,
    "stroke-dasharray": line.style === "dashed" ? "5 3" : "none",
    "stroke-linejoin": "round",
  };
}

// Creates the SVG element, title, legend and export buttons. `top` is the y under the legend.
function createPlot(figure, name, width, title, lines) {
  const svg = appendSvg(figure, "svg", {
    role: "img", "aria-label": title, fill: TEXT_COLOUR,
    "font-family": "Helvetica, Arial, sans-serif", "font-size": 11,
  });
  appendSvg(svg, "text", { x: 0, y: 13, "font-weight": "bold", "font-size": 12 }, title);
  let x = 0, top = 16;
  for (const line of lines.filter((line) => line.name)) {
    const text = truncateText(line.name, 70), widthPx = 32 + CHAR_WIDTH_PX * text.length;
    if (top === 16 || x + widthPx > width) [x, top] = [0, top + 15];
    appendSvg(svg, "path", { d: `M${x} ${top - 4}h16`, ...getStrokeAttributes(line) });
    appendSvg(svg, "text", { x: x + 20, y: top }, text);
    x += widthPx;
  }
  const caption = figure.appendChild(document.createElement("figcaption"));
  for (const [extension, exportPlot] of Object.entries({ svg: exportSvg, png: exportPng })) {
    const button = caption.appendChild(document.createElement("button"));
    button.textContent = extension.toUpperCase();
    button.title = "Save this plot";
    button.onclick = async () => downloadBlob(await exportPlot(svg), `${name.replace(/\W+/g, "-")}.${extension}`);
  }
  const setHeight = (height) => {
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("width", width);
    svg.setAttribute("height", height);
  };
  return { svg, top: top + 8, setHeight };
}

function drawXAxis(svg, values, toX, top, bottom, label) {
  for (const value of values) {
    appendSvg(svg, "path", { d: `M${toX(value)} ${top}V${bottom + 3}`, stroke: GRID_COLOUR });
    appendSvg(svg, "text", { x: toX(value), y: bottom + 15, "text-anchor": "middle" }, value);
  }
  const middle = (toX(values[0]) + toX(values.at(-1))) / 2;
  appendSvg(svg, "text", { x: middle, y: bottom + 29, "text-anchor": "middle" }, label);
}

// Each line has arrays x and y; a null y leaves a gap. `bands` are [startX, name] pairs to shade.
function drawLinePlot(figure, { name, title, width, xLabel, lines, bands = [] }) {
  const { svg, top: legendBottom, setHeight } = createPlot(figure, name, width, title, lines);
  const left = 46, right = width - 12, top = legendBottom + (bands.length ? 12 : 0), bottom = top + 130;
  let low = Infinity, high = -Infinity, end = 1e-3;
  for (const line of lines) {
    end = Math.max(end, line.x.at(-1));
    for (const y of line.y) if (y !== null) [low, high] = [Math.min(low, y), Math.max(high, y)];
  }
  if (low > high) [low, high] = [0, 1];
  const margin = 0.05 * (high - low || 1);
  const toX = (x) => +(left + ((right - left) * x) / end).toFixed(1);
  const toY = (y) => +(bottom - (130 * (y - low + margin)) / (high - low + 2 * margin)).toFixed(1);

  bands.forEach(([start, phase], i) => {
    const x = toX(start), widthPx = toX(bands[i + 1]?.[0] ?? end) - x;
    const fill = i % 2 ? "#eef1f5" : "#fbfcfd";
    appendSvg(appendSvg(svg, "rect", { x, y: top - 13, width: widthPx, height: 143, fill }), "title", {}, phase);
    const label = { x: x + widthPx / 2, y: top - 3, "text-anchor": "middle", "font-size": 9 };
    if (widthPx > 5.2 * phase.length) appendSvg(svg, "text", { ...label, fill: "#626c7c" }, phase);
  });
  drawXAxis(svg, computeAxisTicks(0, end, 9), toX, bands.length ? bottom : top, bottom, xLabel);
  for (const value of computeAxisTicks(low - margin, high + margin, 5)) {
    appendSvg(svg, "path", { d: `M${left} ${toY(value)}H${right}`, stroke: GRID_COLOUR });
    appendSvg(svg, "text", { x: left - 6, y: toY(value) + 4, "text-anchor": "end" }, value);
  }
  for (const line of lines) {
    const getPathCommand = (i) => (i && line.y[i - 1] !== null ? "L" : "M");
    const d = line.y.map((y, i) => (y === null ? "" : `${getPathCommand(i)}${toX(line.x[i])} ${toY(y)}`));
    appendSvg(svg, "path", { d: d.join(""), ...getStrokeAttributes(line) });
  }
  setHeight(bottom + 34);
}

// Plots success rates with intervals. Each row has one cell, or null, per entry of `labels`.
function drawIntervalPlot(figure, { name, title, width, labels, rows }) {
  const legend = labels.map((label, i) => ({ name: label, colour: i + 1 }));
  const { svg, top, setHeight } = createPlot(figure, name, width, title, legend);
  const left = 12 + CHAR_WIDTH_PX * Math.max(...rows.map((row) => truncateText(row.label, 32).length));
  const pitch = 14 + 8 * labels.length, bottom = top + pitch * rows.length;
  const toX = (percent) => left + ((width - 14 - left) * percent) / 100;
  drawXAxis(svg, computeAxisTicks(0, 100, 5), toX, top, bottom, "Success (%)");
  rows.forEach((row, r) => {
    const middle = top + pitch * (r + 0.5);
    appendSvg(svg, "text", { x: left - 10, y: middle + 4, "text-anchor": "end" }, truncateText(row.label, 32));
    row.cells.forEach((cell, i) => {
      if (!cell?.episodes) return;
      const y = middle + 8 * (i - (labels.length - 1) / 2);
      const [low, high] = cell.interval_95.map((fraction) => toX(100 * fraction));
      appendSvg(svg, "path", { d: `M${low} ${y}H${high}`, ...getStrokeAttributes(legend[i]) });
      appendSvg(svg, "circle", { cx: toX(100 * cell.success_rate), cy: y, r: 3.5, fill: getColour(i + 1) });
    });
  });
  setHeight(bottom + 34);
}

function exportSvg(svg) {
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

async function exportPng(svg) {
  const image = new Image();
  image.src = URL.createObjectURL(exportSvg(svg));
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

function downloadBlob(blob, name) {
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(blob), download: name }).click();
}
