// The upload page's HTTP client.
let token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token") || "";
history.replaceState(null, "", location.pathname);

class AuthenticationError extends Error {}

function buildHeaders() {
  if (!token) return {};
  if (/\p{Cc}/u.test(token)) throw new AuthenticationError("The token contains a control character. Enter it again.");
  // A header value is a byte string, and the server compares the token's UTF-8 bytes.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
}

// Sends a GET request, or a POST request with `file`. Returns the response if its type starts with `expectedType`.
async function sendRequest(path, expectedType, file = null) {
  const options = { headers: buildHeaders() };
  if (file) {
    options.method = "POST";
    options.body = new FormData();
    options.body.append("file", file);
  }
  const response = await fetch(path, options).catch(() => {
    throw new Error("The request failed: the server is unreachable, or it closed the connection.");
  });
  if (response.ok && response.headers.get("Content-Type")?.startsWith(expectedType)) return response;
  const body = await response.json().catch(() => null);
  if (typeof body?.detail !== "string") {
    const status = `${response.status} ${response.statusText}`.trim();
    throw new Error(`Received HTTP ${status} from a proxy or the server, instead of a result.`);
  }
  if (response.status !== 401) throw new Error(body.detail);
  throw new AuthenticationError(token ? "The server rejected this token: it is incorrect." : "This server requires a token. Enter it above.");
}

const fetchJson = async (path, file) => (await sendRequest(path, "application/json", file)).json();

// Returns the image as the detector received it. Browsers cannot decode TIFF or HEIC, and ignore the EXIF orientation
// of some formats, so the server decodes everything but JPEG.
async function loadBitmap(file, { width, height }) {
  const signature = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (signature[0] === 0xff && signature[1] === 0xd8) {
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (bitmap?.width === width && bitmap.height === height) return bitmap;
  }
  return createImageBitmap(await (await sendRequest("preview", "image/", file)).blob());
}
