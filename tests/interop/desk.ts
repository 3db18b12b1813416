// Starts the web_desk example and a browser. Build it before: cargo build --examples

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { DatabaseSync } from "node:sqlite";
import { type TestContext, after } from "node:test";

import { type BrowserContextOptions, type Page, chromium } from "playwright-core";

const program: string = `${process.env.CARGO_TARGET_DIR ?? "../../target"}/debug/examples/web_desk`;

const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
after((): Promise<void> => browser.close());

/** One server with a file of its own, for the length of a test. */
export class Desk {
  url: string = "http://127.0.0.1:0";
  readonly #test: TestContext;
  readonly #folder: string;
  #server?: ChildProcess;

  /** A replica has the file of its `original`. */
  constructor(test: TestContext, original?: Desk) {
    this.#test = test;
    this.#folder = original ? original.#folder : mkdtempSync(`${tmpdir()}/web-desk-`);
    test.after(async (): Promise<void> => {
      await this.kill();
      rmSync(this.#folder, { recursive: true, force: true });
    });
  }

  /** Starts it, on the port that it had before. */
  async start(...flags: string[]): Promise<this> {
    const own = ["--port", new URL(this.url).port, "--file", `${this.#folder}/desk.db`];
    const server = spawn(program, [...own, ...(flags.length ? flags : ["--latency", "20"])], { stdio: ["ignore", "pipe", "inherit"] });
    this.#server = server;
    [this.url] = (await once(createInterface(server.stdout), "line")) as [string];
    return this;
  }

  async kill(): Promise<void> {
    if (this.#server?.kill("SIGKILL")) await once(this.#server, "exit");
  }

  /** A new tab. The test fails if its script throws. */
  async open(url: string = this.url, options: BrowserContextOptions = {}): Promise<Page> {
    const page = await browser.newPage({ viewport: { width: 1100, height: 880 }, ...options });
    const errors: Error[] = [];
    page.on("pageerror", (error: Error): number => errors.push(error));
    this.#test.after((): Promise<void> => page.close().then((): void => assert.deepEqual(errors, [])));
    await Promise.all([page.waitForResponse("**/chats"), page.goto(url)]);
    return page;
  }

  /** The cents that were paid back on each ticket, by the shop's own table. */
  refunded(): unknown[] {
    using shop = new DatabaseSync(`${this.#folder}/desk.db`, { timeout: 5000 });
    return shop.prepare("SELECT refunded FROM tickets ORDER BY id").all().map((row): unknown => row.refunded);
  }
}

/** Starts PostgreSQL on a socket of its own, for the length of a test, and returns its URL. It refuses to run as root. */
export function postgres(test: TestContext): string {
  const folder: string = mkdtempSync(`${tmpdir()}/web-desk-`);
  const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  if (user) chownSync(folder, user.uid, user.gid);
  const run = (program: string, ...flags: string[]): void => void execFileSync(program, ["-D", "data", ...flags], { ...user, cwd: folder, stdio: "ignore" });
  run("initdb", "-U", "desk", "-A", "trust", "-E", "UTF8", "--locale", "C", "--no-sync");
  run("pg_ctl", "start", "-w", "-o", `-k ${folder} -c listen_addresses=''`);
  test.after((): void => {
    run("pg_ctl", "stop", "-m", "immediate");
    rmSync(folder, { recursive: true });
  });
  return `postgres://desk@${encodeURIComponent(folder)}/postgres`;
}

export async function say(page: Page, text: string): Promise<void> {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/** Waits until `text` is shown, and no run is under way. */
export async function settled(page: Page, text: string): Promise<void> {
  await page.getByRole("main").getByText(text).last().waitFor();
  await page.getByRole("button", { name: "Send" }).waitFor();
}

export async function picture(page: Page, name: string): Promise<void> {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}
