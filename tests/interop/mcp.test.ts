// The official TypeScript client and the conformance suite, against our servers.
// Build them before: cargo build --bins --examples

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const built: string = `${process.env.CARGO_TARGET_DIR ?? "../../target"}/debug`;

const server = spawn(`${built}/mcp-fixture`, ["http"], { stdio: ["ignore", "pipe", "inherit"] });
const [url] = (await once(createInterface(server.stdout), "line")) as [string];
after((): void => void server.kill());

async function connected(transport: Transport, use: (client: Client) => Promise<void>): Promise<void> {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  await use(client).finally((): Promise<void> => client.close());
}

async function text(client: Client, name: string, args: Record<string, unknown>): Promise<string> {
  const { content } = await client.callTool({ name, arguments: args });
  return (content as { text: string }[])[0].text;
}

test("1,000 pipelined pairs of a write and a read give no stale read", async (): Promise<void> => {
  await connected(new StdioClientTransport({ command: `${built}/examples/mcp_server` }), async (client) => {
    const names: string[] = (await client.listTools()).tools.map((tool) => tool.name);
    assert.deepEqual(names, ["edit_file", "grep", "list_dir", "read_file", "write_file"]);
    const contents: string[] = Array.from({ length: 1000 }, (_, n) => `version ${n}`);
    const pairs = contents.map((content) =>
      Promise.all([text(client, "write_file", { path: "a.txt", content }), text(client, "read_file", { path: "a.txt" })]),
    );
    assert.deepEqual((await Promise.all(pairs)).map(([, read]) => read), contents);
  });
});

test("tools are listed and called over HTTP", async (): Promise<void> => {
  await connected(new StreamableHTTPClientTransport(new URL(url)), async (client) => {
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === "put"));
    await text(client, "put", { value: 5 });
    assert.equal(await text(client, "get", {}), "5");
  });
});

test("a structured result fits its schema, and a changed list is told", async (): Promise<void> => {
  await connected(new StdioClientTransport({ command: `${built}/mcp-fixture`, args: ["stdio"] }), async (client) => {
    assert.equal((await client.listTools()).tools.find((tool) => tool.name === "ones")?.title, "Ones");
    assert.deepEqual((await client.callTool({ name: "ones", arguments: { count: 2 } })).structuredContent, { result: [1, 1] });
    assert.match(await text(client, "ones", { count: 500 }), /was cut/);
    const told = new Promise<void>((resolve): void => {
      client.setNotificationHandler(ToolListChangedNotificationSchema, (): void => {
        resolve();
      });
    });
    await Promise.all([told, text(client, "keep", { names: ["get"] })]);
    assert.equal((await client.listTools()).tools.length, 1);
  });
});

// The other tool scenarios need audio, embedded resources, logging, sampling or elicitation.
const scenarios: string[] = [
  "server-initialize",
  "ping",
  "tools-list",
  "tools-call-simple-text",
  "tools-call-image",
  "tools-call-error",
  "tools-call-with-progress",
  "json-schema-2020-12",
  "dns-rebinding-protection",
];

for (const scenario of scenarios) {
  test(`conformance: ${scenario}`, (): void => {
    const args: string[] = ["server", "--url", url, "--scenario", scenario];
    const run = spawnSync("node_modules/.bin/conformance", args, { encoding: "utf8" });
    assert.equal(run.status, 0, run.stdout + run.stderr);
    assert.match(run.stdout, /Passed: ([1-9]\d*)\/\1, 0 failed/);
  });
}
