// Follows the conversation that the address names, and sends what the user does.

import { Transcript, add } from "./transcript.js";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} id */
const part = (id) => find(id, HTMLElement);
const text = find("text", HTMLTextAreaElement);
const file = find("file", HTMLInputElement);
const composer = find("composer", HTMLFormElement);
const MAX_IMAGE_BYTES = 3.5 * 2 ** 20;

let transcript = new Transcript(part("transcript"), act);
/** @type {EventSource | null} */
let source = null;
let [isSending, isOffline, isDrawDue] = [false, false, false];

const address = () => `/chats/${encodeURIComponent(location.hash.slice(1))}`;
const newKey = () => `${Date.now()}-${crypto.randomUUID().slice(0, 8)}`;

/** Says why, if the request fails. @param {string} url @param {RequestInit} [init] @returns {Promise<Response | null>} */
async function request(url, init) {
  const response = await fetch(url, init).catch(() => null);
  if (response?.ok) return response;
  part("problem").textContent = `That did not work: ${response ? await response.text() : "the server cannot be reached"}.`;
  return null;
}

/** @type {import("./transcript.js").Act} */
async function act(action) {
  if (isSending) return false;
  [isSending, part("problem").textContent] = [true, ""];
  const done = await request(address(), { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(action) });
  isSending = false;
  if (done) text.focus({ preventScroll: true });
  return done !== null;
}

async function listChats() {
  /** @type {{ key: string, title: string }[] | undefined} */
  const chats = await (await request("/chats"))?.json();
  if (!chats) return;
  const hadFocus = part("chats").contains(document.activeElement);
  part("chats").replaceChildren();
  for (const { key, title } of chats.sort((a, b) => b.key.localeCompare(a.key))) {
    const link = Object.assign(add(part("chats"), "a", "", title.trim() || "An image"), { href: `#${key}` });
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
    if (hadFocus && link.ariaCurrent) link.focus();
  }
}

/** @returns {string} */
function status() {
  if (isOffline) return "The connection is lost. Trying again…";
  if (transcript.isRunning) return "Working…";
  if (transcript.end?.reason === "failed") return `The run failed: ${transcript.end.message}`;
  if (transcript.awaits) return "A refund needs your approval.";
  if (transcript.end?.reason === "cancelled") return "Stopped.";
  return transcript.isAnswered ? "" : "The desk has not finished.";
}

function draw() {
  isDrawDue = false;
  const { isRunning, isAnswered, awaits, end, prompts, tokens } = transcript;
  transcript.draw();
  if (part("status").textContent !== status()) part("status").textContent = status();
  part("status").classList.toggle("bad", isOffline || end?.reason === "failed");
  part("tokens").textContent = tokens ? `${tokens.toLocaleString("en")} tokens` : "";
  part("welcome").hidden = prompts > 0;
  part("resume").hidden = isOffline || isRunning || isAnswered || (awaits && end?.reason !== "failed");
  [part("send").hidden, part("stop").hidden] = [isRunning, !isRunning];
  part("attached").hidden = !file.files?.length;
  part("attached").textContent = `Remove ${file.files?.[0]?.name}`;
  if (isRunning && !isOffline) drawSoon();
}

function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

/** Each connection brings the whole conversation, so nothing is missed while there is none. */
function follow() {
  source?.close();
  if (location.hash.length < 2) history.replaceState(null, "", `#${newKey()}`);
  const own = (source = new EventSource(address()));
  own.onopen = () => {
    [transcript, isOffline] = [new Transcript(part("transcript"), act), false];
    void listChats();
    drawSoon();
  };
  own.onmessage = ({ data }) => {
    /** @type {import("./transcript.js").RunEvent} */
    const event = JSON.parse(data);
    if (event.type === "history_replaced") transcript = new Transcript(part("transcript"), act);
    transcript.take(event);
    if (event.type === "prompt" && transcript.prompts === 1) void listChats();
    drawSoon();
  };
  own.onerror = () => {
    // A browser gives up on a refusal, and does not show it.
    if (own.readyState === EventSource.CLOSED) void request(address()).then((response) => response?.body?.cancel());
    own.close();
    isOffline = true;
    drawSoon();
    setTimeout(() => source === own && follow(), 1000);
  };
}

/** @param {File} image @returns {Promise<[string, string]>} */
async function encode(image) {
  const bytes = new Uint8Array(await image.arrayBuffer());
  return [image.type, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))];
}

composer.addEventListener("submit", async (submit) => {
  submit.preventDefault();
  const [image, words, seen] = [file.files?.[0], text.value, transcript.prompts];
  if (transcript.isRunning || (!words.trim() && !image)) return;
  if (await act({ type: "prompt", seen, text: words, image: image && (await encode(image)) })) {
    [file.value, text.value] = ["", text.value.startsWith(words) ? text.value.slice(words.length) : text.value];
    part("scroller").scrollTop = 0;
    drawSoon();
  }
});
text.addEventListener("keydown", (key) => {
  if (key.key !== "Enter" || key.shiftKey || key.isComposing) return;
  key.preventDefault();
  composer.requestSubmit();
});
file.onchange = async () => {
  const image = file.files?.[0];
  const isImage = image && (await createImageBitmap(image).catch(() => null));
  const problem = !isImage ? "That file is not an image." : image.size > MAX_IMAGE_BYTES ? "An image can have up to 3.5 MB." : "";
  part("problem").textContent = image ? problem : "";
  if (problem) file.value = "";
  drawSoon();
};
part("attach").onclick = () => file.click();
part("attached").onclick = () => {
  file.value = "";
  text.focus();
  drawSoon();
};
part("stop").onclick = (click) => {
  // The second half of a double click on Send lands here.
  if (click.detail < 2) void request(`${address()}/stop`, { method: "POST" }).then(() => text.focus());
};
document.onkeydown = (key) => void (key.key === "Escape" && transcript.isRunning && part("stop").click());
part("resume").onclick = () => act({ type: "resume" });
part("new").onclick = () => {
  location.hash = newKey();
  text.focus();
};
for (const suggestion of part("welcome").querySelectorAll("button")) {
  suggestion.onclick = () => act({ type: "prompt", seen: 0, text: suggestion.textContent });
}
window.onhashchange = () => {
  [transcript, part("problem").textContent] = [new Transcript(part("transcript"), act), ""];
  follow();
};
follow();
