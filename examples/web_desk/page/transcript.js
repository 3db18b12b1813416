// Draws a conversation from its events. All that they hold goes into the page as text, never as markup.

/**
 * @typedef {{ media_type: string, base64: string }} Picture
 * @typedef {{ type: "prompt", text: string, attachments: Picture[] }
 *   | { type: "run_started" | "message_started" | "message_ended" | "restart" | "lagged" | "history_replaced" }
 *   | { type: "text" | "reasoning", text: string }
 *   | { type: "usage", total: { input_tokens: number, output_tokens: number } }
 *   | { type: "arguments", id: string, name: string, text: string }
 *   | { type: "call_queued", id: string, name: string, arguments: string, behind: string[], time: number | null }
 *   | { type: "call_started", id: string, time: number }
 *   | { type: "call_awaiting", id: string, name: string, arguments: string }
 *   | { type: "call_resolved" | "call_contended", id: string }
 *   | { type: "call_ended", id: string, status: string, text: string, time: number | null }
 *   | { type: "run_ended", reason: string, message?: string }} RunEvent
 * @typedef {(action: Record<string, unknown>) => Promise<boolean>} Act
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 * @param {string} className
 * @param {string} [text]
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

/** One row of a timeline. */
class Call {
  /** @type {{ waits: boolean, from: number, to: number | null, bar: HTMLElement }[]} */
  spans = [];
  /** @type {Call[]} */
  behind = [];
  /** @type {HTMLFormElement | null} */
  approval = null;

  /** @param {HTMLElement} list @param {string} name */
  constructor(list, name) {
    this.label = `#${list.children.length + 1}`;
    this.row = add(list, "li", "call");
    const title = add(this.row, "div", "title");
    add(title, "span", "number", this.label);
    add(title, "strong", "", name);
    this.arguments = add(title, "code", "");
    this.lane = add(this.row, "div", "lane");
    this.note = add(this.row, "div", "note");
    this.set("writing", "being written");
  }

  /** @param {string} state @param {string} note */
  set(state, note) {
    this.row.dataset.state = state;
    this.note.textContent = note;
  }

  get isOpen() {
    return ["writing", "waiting", "contended", "running", "awaiting"].includes(this.row.dataset.state ?? "");
  }

  /** Ends the open span at `time`, and perhaps begins another. @param {number | null} time @param {boolean} [waits] */
  mark(time, waits) {
    const last = this.spans.at(-1);
    if (last) last.to ??= time ?? last.from;
    if (time === null || waits === undefined) return;
    this.spans.push({ waits, from: time, to: null, bar: add(this.lane, "span", waits ? "waits" : "runs") });
  }

  showWait() {
    const ahead = this.behind.filter((call) => call.isOpen).map((call) => call.label);
    if (this.row.dataset.state === "waiting") this.set("waiting", ahead.length ? `waits for ${ahead.join(", ")}` : "waits for its turn");
  }
}

/** One message of the model, with the timeline of its calls. */
class Message {
  /** @type {Map<string, Call>} */
  calls = new Map();
  /** @type {[number, number][]} The pauses, which the timeline leaves out. */
  gaps = [];

  /** @param {HTMLElement} root */
  constructor(root) {
    this.element = add(root, "article", "model");
    this.reasoning = add(this.element, "p", "reasoning");
    this.text = add(this.element, "p", "text");
    this.list = add(this.element, "ol", "calls");
    this.total = add(this.element, "p", "total");
  }

  /** @param {string} id @param {string} name */
  call(id, name) {
    const call = this.calls.get(id) ?? new Call(this.list, name);
    this.calls.set(id, call);
    return call;
  }

  get spans() {
    return [...this.calls.values()].flatMap((call) => call.spans);
  }

  /** Notes that something begins at `time`. @param {number | null} time */
  wake(time) {
    const ends = this.spans.map((span) => span.to ?? Infinity);
    if (time !== null && ends.length && Math.max(...ends) < time) this.gaps.push([Math.max(...ends), time]);
  }

  /** @param {number} now */
  draw(now) {
    this.calls.forEach((call) => call.showWait());
    const spans = this.spans;
    if (!spans.length) return;
    const start = Math.min(...spans.map((span) => span.from));
    /** @param {number} time */
    const place = (time) => this.gaps.reduce((at, [from, to]) => (time >= to ? at - (to - from) : at), time - start);
    const whole = Math.max(1, ...spans.map((span) => place(span.to ?? now)));
    let serial = 0;
    for (const { bar, waits, from, to } of spans) {
      const length = Math.max(0, (to ?? now) - from);
      Object.assign(bar.style, { left: `${(100 * place(from)) / whole}%`, width: `${(100 * length) / whole}%` });
      serial += waits ? 0 : length;
    }
    const [took, sum] = [whole, serial].map((ms) => `${(ms / 1000).toFixed(1)} s`);
    this.total.textContent = this.calls.size > 1 ? `${took}, for ${sum} of work` : "";
  }
}

export class Transcript {
  prompts = 0;
  tokens = 0;
  isRunning = false;
  /** The conversation ends with a reply, or is empty. */
  isAnswered = true;
  /** @type {{ reason: string, message?: string } | null} How the latest run ended, if that is known. */
  end = null;
  /** @type {Message | null} */
  #message = null;

  /** @param {HTMLElement} root @param {Act} act */
  constructor(root, act) {
    this.root = root;
    this.act = act;
    root.replaceChildren();
  }

  get awaits() {
    return [...(this.#message?.calls.values() ?? [])].some((call) => call.approval);
  }

  draw() {
    this.#message?.draw(Date.now());
    this.root.querySelectorAll("fieldset").forEach((fields) => (fields.disabled = this.isRunning));
  }

  /** @param {RunEvent} event */
  take(event) {
    const message = this.#message;
    const call = "id" in event ? ("name" in event ? message?.call(event.id, event.name) : message?.calls.get(event.id)) : null;
    switch (event.type) {
      case "prompt":
        return this.#prompt(event.text, event.attachments);
      case "run_started":
        [this.isRunning, this.end] = [true, null];
        return;
      case "run_ended":
        [this.isRunning, this.end] = [false, event];
        return message?.calls.forEach((call) => call.mark(lastTime(message)));
      case "lagged":
        return location.reload();
      case "restart":
        message?.element.remove();
      // falls through
      case "message_started":
        message?.draw(Date.now());
        this.#message = new Message(this.root);
        return;
      case "message_ended":
        this.isAnswered = !message?.calls.size;
        return;
      case "usage":
        this.tokens = event.total.input_tokens + event.total.output_tokens;
        return;
      case "text":
      case "reasoning":
        return message?.[event.type].append(event.text);
    }
    if (message && call) this.#follow(message, call, event);
  }

  /** @param {Message} message @param {Call} call @param {RunEvent} event */
  #follow(message, call, event) {
    if (event.type === "arguments") return call.arguments.append(event.text);
    if (event.type === "call_awaiting") return this.#ask(call, event.id, event.name, event.arguments);
    call.approval?.remove();
    call.approval = null;
    if (event.type === "call_queued") {
      call.arguments.textContent = event.arguments;
      call.behind = event.behind.flatMap((id) => message.calls.get(id) ?? []);
      message.wake(event.time);
      call.mark(event.time, true);
      call.set("waiting", "");
    } else if (event.type === "call_started") {
      call.mark(event.time, false);
      call.set("running", "running");
    } else if (event.type === "call_contended") {
      call.set("contended", "waits for another replica");
    } else if (event.type === "call_resolved") {
      call.set("waiting", "");
    } else if (event.type === "call_ended") {
      call.mark(event.time);
      call.set(event.status === "ok" ? "ok" : "failed", event.text);
    }
  }

  /** @param {string} text @param {Picture[]} pictures */
  #prompt(text, pictures) {
    [this.prompts, this.isAnswered, this.end] = [this.prompts + 1, false, null];
    const bubble = add(this.root, "article", "user", text);
    for (const { media_type, base64 } of pictures) {
      Object.assign(add(bubble, "img", ""), { alt: "The attached image", src: `data:${media_type};base64,${base64}` });
    }
  }

  /** @param {Call} call @param {string} id @param {string} name @param {string} json */
  #ask(call, id, name, json) {
    if (call.approval) return;
    call.set("awaiting", "needs your approval");
    /** @type {{ id: number, cents: number }} */
    const refund = JSON.parse(json);
    const form = (call.approval = add(call.row, "form", "approval"));
    form.ariaLabel = `Approval of ${name} ${call.label}`;
    const fields = add(form, "fieldset", "");
    const amount = add(add(fields, "label", "", `Refund on ticket ${refund.id}, in $`), "input", "");
    Object.assign(amount, { type: "number", min: "0.01", step: "0.01", required: true, value: (refund.cents / 100).toFixed(2) });
    const approve = add(fields, "button", "primary", "Approve");
    const cents = () => Math.round(100 * amount.valueAsNumber);
    amount.oninput = () => (approve.textContent = cents() === refund.cents ? "Approve" : "Approve the change");
    Object.assign(add(fields, "button", "danger", "Deny"), { type: "button", onclick: () => this.act({ type: "deny", id }) });
    form.onsubmit = (submit) => {
      submit.preventDefault();
      const edit = { type: "edit", id, arguments: JSON.stringify({ ...refund, cents: cents() }) };
      void this.act(cents() === refund.cents ? { type: "approve", id } : edit);
    };
  }
}

/** The latest moment that the timeline of `message` knows of. @param {Message} message @returns {number} */
function lastTime(message) {
  return Math.max(...message.spans.map((span) => span.to ?? span.from));
}
