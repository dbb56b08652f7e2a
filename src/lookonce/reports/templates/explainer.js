// Displays the values that explainer.py computed. User text is set only through textContent and append().
const $ = (id) => document.getElementById(id);
const {
  grid_size: S,
  boxes_per_cell: B,
  class_names: classNames,
  class_colors: classColors,
  suppressor_ious: suppressorIous,
  grid, boxes, scores, candidates, suppressors, training,
} = JSON.parse($("data").textContent);
const VIEW_SIZE = 448;
const LABEL_HEIGHT = 20;
const SLOT_COLORS = ["#ffd23f", "#4cc9f0", "#ff7ab8"];
const cells = grid.flatMap((rowValues, row) => rowValues.map((values, column) => ({ row, column, values })));
let suppressionStep = Infinity;

const formatNumber = (value, digits = 2) => value.toFixed(digits);
const formatCell = ({ row, column }) => `row ${row}, column ${column}`;
const getCellBox = ({ row, column }) => [column / S, row / S, (column + 1) / S, (row + 1) / S];
const getCellOfBox = (boxIndex) => cells[Math.floor(boxIndex / B)];
const getConfidence = (boxIndex) => getCellOfBox(boxIndex).values[5 * (boxIndex % B) + 4];
const getProbabilities = (cell) => cell.values.slice(5 * B);
const argmax = (values) => values.indexOf(Math.max(...values));
const clampToUnit = (value) => Math.min(Math.max(value, 0), 1);
const scaleToView = (box) => box.map((value) => VIEW_SIZE * clampToUnit(value));

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function fillTable(id, header, rows) {
  const createRow = (tag, values) => createElement("tr", ...values.map((value) => createElement(tag, value)));
  $(id).replaceChildren(createRow("th", header), ...rows.map((values) => createRow("td", values)));
}

function clearLayer(viewId) {
  const layer = $(viewId).lastElementChild;
  layer.replaceChildren();
  return layer;
}

function drawShape(layer, tag, attributes, text = "") {
  const shape = document.createElementNS(layer.namespaceURI, tag);
  for (const [name, value] of Object.entries({ class: "overlay", ...attributes })) shape.setAttribute(name, value);
  shape.textContent = text;
  return layer.appendChild(shape);
}

// Boxes are (x0, y0, x1, y1) in image fractions.
function drawBox(layer, box, attributes) {
  const [x0, y0, x1, y1] = scaleToView(box);
  return drawShape(layer, "rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0, ...attributes });
}

function drawCenter(layer, [x0, y0, x1, y1], fill) {
  drawShape(layer, "circle", { cx: (VIEW_SIZE * (x0 + x1)) / 2, cy: (VIEW_SIZE * (y0 + y1)) / 2, r: 4.5, fill, stroke: "#000" });
}

function drawGrid(layer) {
  for (const cell of cells) drawBox(layer, getCellBox(cell), { class: "cell" });
}

// Draws [box, text] pairs in order of priority. A label that would cover an earlier one is omitted.
function drawLabels(layer, labels) {
  const findLabelPosition = createLabelLayout(VIEW_SIZE, VIEW_SIZE);
  for (const [box, text] of labels) {
    const label = drawShape(layer, "text", {}, text);
    const position = findLabelPosition(scaleToView(box), label.getComputedTextLength() + 10, LABEL_HEIGHT);
    if (position) {
      label.setAttribute("x", position[0] + 5);
      label.setAttribute("y", position[1] + 15);
    } else {
      label.remove();
    }
  }
}

function renderCell(selectedIndex, moveFocus = false) {
  const layer = clearLayer("cells");
  cells.forEach((cell, index) => {
    const isSelected = index === selectedIndex;
    const attributes = { class: isSelected ? "cell selected" : "cell", role: "button", tabindex: isSelected ? 0 : -1 };
    const button = drawBox(layer, getCellBox(cell), { ...attributes, "aria-label": formatCell(cell) });
    button.onclick = () => renderCell(index, true);
    button.onkeydown = (event) => {
      const nextIndex = index + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -S, ArrowDown: S }[event.key];
      if (!cells[nextIndex]) return;
      event.preventDefault();
      renderCell(nextIndex, true);
    };
    if (isSelected && moveFocus) button.focus({ preventScroll: true });
  });
  const cell = cells[selectedIndex];
  const rows = Array.from({ length: B }, (_, slot) => {
    const box = boxes[selectedIndex * B + slot];
    const color = SLOT_COLORS[slot % SLOT_COLORS.length];
    drawBox(layer, box, { stroke: color, "stroke-width": 3 });
    drawCenter(layer, box, color);
    const swatch = createElement("span", "■ ");
    swatch.style.color = color;
    return [createElement("span", swatch, String(slot)), ...cell.values.slice(5 * slot, 5 * slot + 5).map((value) => formatNumber(value))];
  });
  $("cell-name").textContent = `The cell at ${formatCell(cell)}`;
  fillTable("slots", ["box", "x", "y", "√w", "√h", "confidence"], rows);
  $("probabilities").replaceChildren(
    ...getProbabilities(cell).map((probability, classId) => {
      const entry = createElement("div", createElement("span", classNames[classId]), createElement("b", formatNumber(probability)));
      entry.style.background = `linear-gradient(90deg, ${classColors[classId]}99 ${100 * probability}%, transparent 0)`;
      return entry;
    }),
  );
}

function renderConfidences() {
  const layer = clearLayer("confidences");
  boxes.forEach((box, index) => {
    const confidence = clampToUnit(getConfidence(index));
    drawBox(layer, box, { stroke: "#ffd23f", "stroke-width": 0.6 + 8 * confidence, opacity: 0.45 + confidence });
  });
}

function renderClassMap() {
  const layer = clearLayer("class-map");
  for (const cell of cells) {
    const classId = argmax(getProbabilities(cell));
    drawBox(layer, getCellBox(cell), { style: `fill: ${classColors[classId]}99`, stroke: "#fff8" });
    const position = { x: (VIEW_SIZE * (cell.column + 0.5)) / S, y: (VIEW_SIZE * (cell.row + 0.56)) / S, "text-anchor": "middle" };
    drawShape(layer, "text", { ...position, style: `font-size: ${73 / S}px` }, classNames[classId].slice(0, 11));
  }
}

function renderScores() {
  const entries = scores.map((classScores, boxIndex) => ({ boxIndex, classId: argmax(classScores), score: Math.max(...classScores) }));
  const rows = entries.sort((a, b) => b.score - a.score).slice(0, 6).map(({ boxIndex, classId, score }) => {
    const cell = getCellOfBox(boxIndex);
    const confidence = getConfidence(boxIndex);
    const probability = getProbabilities(cell)[classId];
    const product = confidence * probability;
    const capNote = product > 1 ? [createElement("small", `capped from ${formatNumber(product, 3)}`)] : [];
    return [
      createElement("span", classNames[classId], createElement("small", `${formatCell(cell)}, box ${boxIndex % B}`)),
      formatNumber(confidence, 3),
      formatNumber(probability, 3),
      createElement("span", formatNumber(score, 3), ...capNote),
    ];
  });
  fillTable("products", ["class and cell", "confidence", "× probability", "= score"], rows);
}

function drawKeptBox(layer, { box, box_index: boxIndex, class_id: classId }) {
  const color = classColors[classId];
  const cellBox = getCellBox(getCellOfBox(boxIndex));
  const [x1, y1] = scaleToView(box);
  const [x2, y2] = scaleToView(cellBox);
  drawBox(layer, cellBox, { class: "overlay source-cell", style: `fill: ${color}77`, stroke: color });
  drawShape(layer, "line", { x1, y1, x2, y2, stroke: color, "stroke-width": 1.5, "stroke-dasharray": 3 });
  drawBox(layer, box, { stroke: color, "stroke-width": 4 });
}

// NMS was run for every position of the IoU slider. Each step keeps one box and discards the boxes that it suppresses.
function renderSuppression() {
  const minScore = Number($("score").value);
  const thresholdIndex = Number($("iou").value);
  const suppressor = suppressors[thresholdIndex];
  const activeIndices = [...candidates.keys()].filter((index) => candidates[index].score > minScore);
  const finalIndices = activeIndices.filter((index) => suppressor[index] < 0);
  const keptIndices = finalIndices.slice(0, suppressionStep);
  const isFinished = suppressionStep > finalIndices.length;
  const formatLabel = (index) => `${classNames[candidates[index].class_id]} ${formatNumber(candidates[index].score)}`;
  const formatSourceCell = (index) => formatCell(getCellOfBox(candidates[index].box_index));
  const layer = clearLayer("suppression");
  drawGrid(layer);
  for (const index of activeIndices.toReversed()) {
    const { box, class_id: classId } = candidates[index];
    if (keptIndices.includes(index)) drawKeptBox(layer, candidates[index]);
    else if (!keptIndices.includes(suppressor[index])) drawBox(layer, box, { stroke: classColors[classId], "stroke-width": 1.5 });
    else if (!isFinished && suppressor[index] === keptIndices.at(-1)) drawBox(layer, box, { stroke: "#f33", "stroke-width": 2, "stroke-dasharray": 6 });
  }
  drawLabels(layer, keptIndices.map((index) => [candidates[index].box, `${formatLabel(index)} (${formatSourceCell(index)})`]));
  $("steps").replaceChildren(
    ...keptIndices.map((keptIndex) => {
      const discarded = activeIndices
        .filter((index) => suppressor[index] === keptIndex)
        .map((index) => `${formatNumber(candidates[index].score)} (IoU ${formatNumber(suppressorIous[thresholdIndex][index])})`);
      const ending = discarded.length ? ` Discard ${discarded.join(", ")}.` : "";
      return createElement("li", "Keep ", createElement("b", formatLabel(keptIndex)), ` from ${formatSourceCell(keptIndex)}.${ending}`);
    }),
  );
  $("score-value").textContent = formatNumber(minScore);
  $("iou-value").textContent = formatNumber(thresholdIndex / (suppressors.length - 1));
  const progress = isFinished ? `Kept: ${finalIndices.length}.` : `Step ${suppressionStep} of ${finalIndices.length}.`;
  $("step").textContent = `Boxes above the minimum score: ${activeIndices.length}. ${progress}`;
  $("next").onclick = () => setSuppressionStep(isFinished ? 0 : suppressionStep + 1);
}

function setSuppressionStep(step) {
  suppressionStep = step;
  renderSuppression();
}

function renderTraining() {
  const layer = clearLayer("labels");
  drawGrid(layer);
  for (const object of training.objects) {
    const color = object.is_dropped ? "#f33" : "#3ddc84";
    drawBox(layer, object.box, { stroke: color, "stroke-width": 3 });
    drawCenter(layer, object.box, color);
    const assignment = object.is_dropped
      ? "dropped, because a later object has the same cell."
      : `box ${object.responsible_slot} is responsible (IoU ${object.ious.map((iou) => formatNumber(iou)).join(" and ")}).`;
    $("objects").append(createElement("li", createElement("b", classNames[object.class_id]), ` at ${formatCell(object)}: ${assignment}`));
    const responsibleBox = boxes[(object.row * S + object.column) * B + object.responsible_slot];
    if (!object.is_dropped) drawBox(layer, responsibleBox, { stroke: "#ff7ab8", "stroke-width": 2 });
  }
  drawLabels(layer, training.objects.map((object) => [object.box, classNames[object.class_id] + (object.is_dropped ? " (dropped)" : "")]));
  const rows = training.objects.filter((object) => !object.is_dropped).map((object) => {
    const slotValues = training.target[object.row][object.column].slice(0, 5).map((value) => formatNumber(value, 3));
    return [formatCell(object), ...slotValues, `[${5 * B + object.class_id}] ${classNames[object.class_id]}`];
  });
  fillTable("target", ["cell", "x", "y", "w", "h", "presence", "class index"], rows);
}

$("score").oninput = $("iou").oninput = renderSuppression;
$("restart").onclick = () => setSuppressionStep(0);
$("finish").onclick = () => setSuppressionStep(Infinity);
renderCell(Math.floor(argmax(boxes.map((_, index) => getConfidence(index))) / B));
renderConfidences();
renderClassMap();
renderScores();
renderSuppression();
if (training) renderTraining();
