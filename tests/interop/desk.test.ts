// The web_desk example, in Chromium.

import assert from "node:assert/strict";
import { once } from "node:events";
import { type IncomingMessage, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import type { Locator, Page } from "playwright-core";

import { Desk, picture, postgres, say, settled } from "./desk.ts";

const ASKS: string = "A refund needs your approval.";
const button = (page: Page, name: string): Locator => page.getByRole("button", { name, exact: true });

async function paused(desk: Desk, text: string = "Refund tickets 1 and 2"): Promise<Page> {
  const page = await desk.open();
  await say(page, text);
  await settled(page, ASKS);
  return page;
}

test("calls overlap and wait on a timeline, and a refund waits for a person", async (t): Promise<void> => {
  const desk = await new Desk(t).start("--latency", "400");
  const page = await desk.open();
  await picture(page, "welcome");
  await button(page, "Refund tickets 1 and 2").click();
  await page.locator(".call[data-state=running]").first().waitFor();
  await settled(page, ASKS);
  await picture(page, "web-desk");

  const rows = page.locator(".model").nth(1).locator(".call");
  const bar = async (row: number): Promise<[number, number]> => {
    const box = await rows.nth(row).locator(".runs").boundingBox();
    return box ? [box.x, box.x + box.width] : assert.fail(`row ${row} has no bar`);
  };
  const [track, nextTrack, refund, check] = await Promise.all([0, 1, 2, 4].map(bar));
  assert.ok(refund[0] < nextTrack[1] && nextTrack[0] < refund[1], "a lookup and a refund overlap");
  assert.ok(track[1] <= nextTrack[0] + 1 && refund[1] <= check[0] + 1, "the carrier and a ticket take turns");
  assert.equal(await rows.nth(5).locator(".note").textContent(), "waits for #4");
  assert.deepEqual(desk.refunded(), [1200, 0, 0, 0]);

  await button(page, "Approve").click();
  await settled(page, "• Laptop is late; 90000 cents refunded");
  assert.deepEqual(desk.refunded(), [1200, 90000, 0, 0]);
  await picture(page, "done");
});

test("from the keyboard, one refund is changed and another denied", async (t): Promise<void> => {
  const desk = await new Desk(t).start();
  const page = await desk.open();
  await page.keyboard.type("Refund tickets 2 and 4\n");
  const reach = async (target: Locator): Promise<void> => {
    await target.and(page.locator(":enabled")).waitFor();
    for (let presses = 0; !(await target.and(page.locator(":focus")).count()); presses++) {
      assert.ok(presses < 10, "it cannot be reached");
      await page.keyboard.press("Shift+Tab");
    }
  };
  await reach(page.getByLabel("Refund on ticket 2"));
  await page.keyboard.type("12.5\n");
  await settled(page, "refunded 1250 cents");
  await reach(button(page, "Deny"));
  await page.keyboard.press("Space");
  await settled(page, "Here is how things stand");
  assert.deepEqual(desk.refunded(), [0, 1250, 0, 0]);
});

test("a reload, a second tab and a double click repeat nothing", async (t): Promise<void> => {
  const desk = await new Desk(t).start();
  const page = await desk.open();
  const sent: [string, string | null][] = [];
  page.on("request", (one): void => void (one.method() === "POST" && sent.push([one.url(), one.postData()])));
  await page.getByLabel("Message", { exact: true }).fill("Refund ticket 2");
  await button(page, "Send").dblclick();
  await page.locator(".user").waitFor();
  await page.reload();
  await settled(page, ASKS);
  const second = await desk.open(page.url());
  await settled(second, ASKS);
  await button(page, "Approve").dblclick();
  await Promise.all([page, second].map((tab): Promise<void> => settled(tab, "• Laptop is late; 90000 cents refunded")));

  for (const [url, body] of sent) {
    const again = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body });
    assert.equal(again.status, 409, body ?? url);
  }
  await second.reload();
  await settled(second, "• Laptop is late");
  assert.deepEqual([await second.locator(".user").count(), await second.locator(".call").count()], [1, 4]);
});

test("a kill at a pause or in a refund loses nothing, and the page says what is going on", async (t): Promise<void> => {
  const desk = await new Desk(t).start();
  const page = await paused(desk);
  await desk.kill();
  await page.getByText("The connection is lost").waitFor();
  await button(page, "Approve").click();
  await page.getByRole("alert").getByText("the server cannot be reached").waitFor();
  await picture(page, "offline");

  await desk.start("--latency", "60000");
  await settled(page, ASKS);
  await button(page, "Approve").click();
  await page.locator(".call[data-state=running]").waitFor();
  await desk.kill();
  await desk.start();
  await button(page, "Continue").click();
  await settled(page, "• Laptop is late; 90000 cents refunded");
  assert.deepEqual(desk.refunded(), [1200, 90000, 0, 0]);
});

test("two replicas serve the same conversations, and their calls on one ticket take turns", async (t): Promise<void> => {
  const url: string = postgres(t);
  const one = await new Desk(t).start("--postgres", url, "--latency", "20");
  const other = await new Desk(t, one).start("--postgres", url, "--latency", "20");
  const page = await paused(one);
  const far = await other.open();
  await far.getByRole("link", { name: "Refund tickets 1 and 2" }).click();
  await settled(far, ASKS);
  await button(far, "Approve").click();
  await Promise.all([page, far].map((tab): Promise<void> => settled(tab, "• Laptop is late; 90000 cents refunded")));
  assert.deepEqual([one.refunded(), await page.locator(".user").count()], [[1200, 90000, 0, 0], 1]);

  await say(page, "Refund ticket 4");
  await settled(page, ASKS);
  const slow = await (await new Desk(t, one).start("--postgres", url, "--latency", "60000")).open();
  await slow.getByRole("link", { name: "Refund tickets 1 and 2" }).click();
  await button(slow, "Approve").click();
  await slow.locator(".call[data-state=running]").waitFor();
  await button(far, "New conversation").click();
  await far.getByText("How can the desk help?").waitFor();
  await say(far, "Show ticket 4");
  await far.getByText("waits for another replica").waitFor();
});

test("a reply streams, and can be stopped", async (t): Promise<void> => {
  const page = await (await new Desk(t).start("--latency", "16000")).open();
  await say(page, "Hello");
  await page.locator(".model .text", { hasText: /^I am/ }).waitFor();
  await button(page, "Stop").click();
  await settled(page, "Stopped.");
  assert.equal(await page.locator(".model").innerText(), "");
  await button(page, "Continue").waitFor();
});

test("each conversation keeps its own messages and images, and markup stays text", async (t): Promise<void> => {
  const page = await (await new Desk(t).start()).open();
  const markup = '<img src=x onerror="throw 1"><b>bold</b>';
  await say(page, markup);
  await settled(page, `“${markup}” is beyond me`);
  assert.equal(await page.locator("img, b").count(), 0);

  await button(page, "New conversation").click();
  await page.getByText("How can the desk help?").waitFor();
  await page.locator("#file").setInputFiles({ name: "no.png", mimeType: "image/png", buffer: Buffer.from("no") });
  await page.getByRole("alert").getByText("not an image").waitFor();
  const buffer = await page.screenshot({ clip: { x: 0, y: 0, width: 200, height: 100 } });
  await page.locator("#file").setInputFiles({ name: "lamp.png", mimeType: "image/png", buffer });
  await say(page, "Show ticket 3");
  await settled(page, "LAMP-3 is on its way");

  await page.getByRole("link", { name: markup }).click();
  await settled(page, "is beyond me");
  assert.equal(await page.locator("img, .call").count(), 0);
  await page.getByRole("link", { name: "Show ticket 3" }).click();
  await settled(page, `I have your picture, of ${buffer.length} bytes`);
  assert.equal(await page.getByAltText("The attached image").getAttribute("src"), `data:image/png;base64,${buffer.toString("base64")}`);
});

test("a model's failure is shown", async (t): Promise<void> => {
  const model = createServer((_, response): void => void response.writeHead(401).end('{"error":{"message":"<b>no key</b>"}}'));
  await once(model.listen(0, "127.0.0.1"), "listening");
  t.after((): void => void model.close());
  const desk = await new Desk(t).start("--base-url", `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`);
  const page = await desk.open();
  await say(page, "Hello");
  await settled(page, "<b>no key</b>");
  await button(page, "Continue").waitFor();
});

test("other origins and other names for the server are refused", async (t): Promise<void> => {
  const desk = await new Desk(t).start();
  const status = async (headers: Record<string, string>): Promise<number | undefined> => {
    const [response] = (await once(request(`${desk.url}/chats/a/stop`, { method: "POST", headers }).end(), "response")) as [IncomingMessage];
    return response.resume().statusCode;
  };
  const cases: Record<string, string>[] = [{ origin: desk.url }, { origin: "https://shop.example" }, { origin: "null" }, { host: "shop.example" }];
  assert.deepEqual(await Promise.all(cases.map(status)), [200, 403, 403, 403]);
});

test("on a phone all fits the width, and a tap approves", async (t): Promise<void> => {
  const desk = await new Desk(t).start();
  const options = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true, colorScheme: "dark" } as const;
  const page = await desk.open((await paused(desk)).url(), options);
  await settled(page, ASKS);
  await picture(page, "phone");
  for (const part of await page.locator("main :is(button, input, textarea, .call, .user):visible").all()) {
    const box = await part.boundingBox();
    assert.ok(box && box.x >= 0 && box.x + box.width <= 360, await part.innerHTML());
  }
  await button(page, "Approve").tap();
  await settled(page, "• Laptop is late; 90000 cents refunded");
});
