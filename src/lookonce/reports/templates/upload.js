// The upload page's user interface. User text is set only through textContent.
const $ = (id) => document.getElementById(id);
const MIN_DISPLAY_SIDE = 800;
const MAX_DISPLAY_SIDE = 4096; // the canvas limit of mobile browsers
const DISPLAY_FONT_SIZE = 15; // CSS pixels
const uncheckedLabels = new Set();
const filterRows = new Map(); // by label; rows are hidden instead of removed, so keyboard focus survives a new frame
let modelClasses = null;
let displayed = null; // { result, milliseconds, bitmap, previewError }
let latestRequest = null; // { file }; responses to earlier requests are discarded
let webcamSession = null; // { stream }, from the click on; stream is null until permission is granted

const getMinScore = () => Number($("score").value);
const getDetectionsAboveScore = () => displayed.result.detections.filter(({ score }) => score > getMinScore());
const getVisibleDetections = () => getDetectionsAboveScore().filter(({ label }) => !uncheckedLabels.has(label));
const getColor = (detection) => CLASS_COLORS[detection.class_id % CLASS_COLORS.length];

function setStatus(text, isError = false) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

function setDisplayed(value) {
  displayed?.bitmap?.close();
  displayed = value;
  render();
}

// Detects once, at the slider's minimum. NMS keeps the highest scores first, so a higher threshold only hides boxes.
async function detectFile(file) {
  const request = { file };
  latestRequest = request;
  try {
    const startTime = performance.now();
    const result = await fetchJson(`detect?score=${$("score").min}`, file);
    const entry = { result, milliseconds: Math.round(performance.now() - startTime) };
    modelClasses ??= (await fetchJson("model").catch(() => null))?.classes;
    try {
      entry.bitmap = await loadBitmap(file, result);
    } catch (error) {
      entry.previewError = error.message;
    }
    if (request !== latestRequest) return;
    $("login").hidden = true;
    setDisplayed(entry);
  } catch (error) {
    if (request !== latestRequest) return;
    stopWebcam();
    setDisplayed(null);
    $("login").hidden = !(error instanceof AuthenticationError);
    setStatus(error.message, true);
  }
}

function render() {
  $("score-value").textContent = getMinScore().toFixed(2);
  $("canvas").hidden = $("save-image").disabled = !displayed?.bitmap;
  $("hint").hidden = Boolean(displayed?.bitmap);
  $("save-json").disabled = !displayed;
  $("filter").hidden = !displayed || !getDetectionsAboveScore().length;
  if (!displayed) return;
  renderFilter();
  const { result, milliseconds, bitmap, previewError } = displayed;
  const count = getVisibleDetections().length;
  const sentences = [`${result.source}: ${count} ${count === 1 ? "object" : "objects"} in ${milliseconds} ms.`];
  if (!count && modelClasses) sentences.push(`The model detects only these classes: ${modelClasses.join(", ")}.`);
  if (bitmap) {
    const longestSide = Math.max(bitmap.width, bitmap.height);
    drawImage($("canvas"), Math.min(Math.max(longestSide, MIN_DISPLAY_SIDE), MAX_DISPLAY_SIDE) / longestSide);
    const omittedCount = drawDetections($("canvas"), (DISPLAY_FONT_SIZE * $("canvas").width) / Math.max($("canvas").clientWidth, 1));
    if (omittedCount) sentences.push(`Labels omitted for lack of space: ${omittedCount}.`);
  } else {
    sentences.push(`The image cannot be displayed: ${previewError}`);
  }
  setStatus(sentences.join(" "));
}

function createFilterRow(detection) {
  const [row, checkbox, swatch, text] = ["label", "input", "i", "span"].map((tag) => document.createElement(tag));
  Object.assign(checkbox, { type: "checkbox", checked: true });
  checkbox.onchange = () => {
    if (checkbox.checked) uncheckedLabels.delete(detection.label);
    else uncheckedLabels.add(detection.label);
    render();
  };
  swatch.style.background = getColor(detection);
  row.append(checkbox, swatch, text);
  return $("classes").appendChild(row);
}

function renderFilter() {
  const detectionsByLabel = Map.groupBy(getDetectionsAboveScore(), ({ label }) => label);
  for (const [label, [detection]] of detectionsByLabel) {
    if (!filterRows.has(label)) filterRows.set(label, createFilterRow(detection));
  }
  for (const [label, row] of filterRows) {
    row.hidden = !detectionsByLabel.has(label);
    row.lastChild.textContent = `${label} (${detectionsByLabel.get(label)?.length ?? 0})`;
  }
}

function drawImage(canvas, scale) {
  canvas.width = Math.max(1, Math.round(displayed.bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(displayed.bitmap.height * scale));
  canvas.getContext("2d").drawImage(displayed.bitmap, 0, 0, canvas.width, canvas.height);
}

// Draws the boxes, then the labels by descending score. Returns the number of labels that did not fit.
function drawDetections(canvas, fontSize) {
  const context = canvas.getContext("2d");
  const scales = [canvas.width / displayed.result.width, canvas.height / displayed.result.height];
  const detections = getVisibleDetections().map((detection) => ({
    ...detection,
    box: detection.box.map((value, index) => value * scales[index % 2]),
  }));
  context.font = `600 ${fontSize}px system-ui, sans-serif`;
  context.lineWidth = fontSize / 6;
  for (const detection of detections.toReversed()) {
    const [x0, y0, x1, y1] = detection.box;
    context.strokeStyle = getColor(detection);
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
  }
  const findLabelPosition = createLabelLayout(canvas.width, canvas.height);
  let omittedCount = 0;
  for (const detection of detections) {
    const text = `${detection.label} ${detection.score.toFixed(2)}`;
    const width = context.measureText(text).width + fontSize / 2;
    const height = fontSize * 1.4;
    const position = findLabelPosition(detection.box, width, height);
    if (!position) {
      omittedCount += 1;
      continue;
    }
    const [left, top] = position;
    context.fillStyle = getColor(detection);
    context.fillRect(left, top, width, height);
    context.fillStyle = "#000";
    context.fillText(text, left + fontSize / 4, top + fontSize * 1.05);
  }
  return omittedCount;
}

const encodeCanvas = (canvas, ...options) => new Promise((resolve) => canvas.toBlob(resolve, ...options));

function downloadBlob(blob, source, suffix) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = source.replace(/\.[^.]*$/, "") + suffix;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

// Downloads at the original size. If that exceeds the browser's canvas limit, downloads the displayed canvas.
async function downloadImage() {
  const { source, width, height } = displayed.result;
  const canvas = document.createElement("canvas");
  let blob = null;
  try {
    drawImage(canvas, 1);
    drawDetections(canvas, Math.max(12, Math.sqrt(width * height) / 36));
    blob = await encodeCanvas(canvas);
  } catch (error) {
    console.warn(error); // past the limit, some browsers throw and others encode null
  }
  if (!blob) {
    blob = await encodeCanvas($("canvas"));
    setStatus(`The download is resized to ${$("canvas").width} × ${$("canvas").height}: this browser cannot draw ${width} × ${height}.`);
  }
  downloadBlob(blob, source, "-boxes.png");
}

function downloadJson() {
  const text = JSON.stringify({ ...displayed.result, detections: getVisibleDetections() });
  downloadBlob(new Blob([text]), displayed.result.source, ".json");
}

const stopTracks = (stream) => stream?.getTracks().forEach((track) => track.stop());

function stopWebcam() {
  stopTracks(webcamSession?.stream);
  webcamSession = null;
  $("webcam").textContent = "Use the webcam";
  $("status").setAttribute("aria-live", "polite");
}

async function runWebcam() {
  if (!navigator.mediaDevices) return setStatus("Browsers allow the webcam only on localhost or over HTTPS.", true);
  const session = { stream: null };
  webcamSession = session;
  try {
    session.stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (webcamSession !== session) return;
    $("webcam").textContent = "Stop the webcam";
    $("status").setAttribute("aria-live", "off");
    const video = Object.assign(document.createElement("video"), { srcObject: session.stream, muted: true, playsInline: true });
    const frame = document.createElement("canvas");
    await video.play();
    while (webcamSession === session) { // one request at a time, so that no backlog builds up
      if (!session.stream.active) throw new Error("it was disconnected");
      frame.width = video.videoWidth;
      frame.height = video.videoHeight;
      frame.getContext("2d").drawImage(video, 0, 0);
      const blob = await encodeCanvas(frame, "image/jpeg", 0.85);
      if (webcamSession === session) await detectFile(new File([blob], "webcam.jpg"));
      await new Promise(requestAnimationFrame);
    }
  } catch (error) {
    if (webcamSession !== session) return;
    stopWebcam();
    setStatus(`The webcam cannot be used: ${error.message}`, true);
  } finally {
    stopTracks(session.stream);
  }
}

function openFile(file) {
  if (!file) return;
  stopWebcam();
  setDisplayed(null);
  setStatus(`${file.name}: detecting…`);
  detectFile(file);
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  openFile($("file").files[0]);
  $("file").value = "";
};
$("sample").onclick = async () => {
  try {
    openFile(new File([await (await sendRequest("sample.jpg", "image/")).blob()], "sample.jpg"));
  } catch (error) {
    setStatus(error.message, true);
  }
};
$("webcam").onclick = (event) => {
  if (event.detail > 1) return; // a double click counts as one click
  if (!webcamSession) runWebcam();
  else if (webcamSession.stream) stopWebcam();
};
$("score").oninput = window.onresize = render;
$("save-image").onclick = downloadImage;
$("save-json").onclick = downloadJson;
$("login").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  openFile(latestRequest.file);
};
document.onpaste = (event) => openFile(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") openFile(event.dataTransfer.files[0]);
};
render();
