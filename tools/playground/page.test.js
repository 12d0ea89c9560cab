// The built page in headless Chromium. CHROMIUM names the browser, if it is not `chromium` on the PATH.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, test } from "node:test";

import { context } from "esbuild";
import { chromium } from "playwright-core";

const server = await context({});
const { port } = await server.serve({ servedir: "dist", host: "127.0.0.1", port: 0 });
const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking"] });
after(() => Promise.all([browser.close(), server.dispose()]));

async function open(script) {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  page.on("pageerror", assert.fail);
  await page.goto(`http://127.0.0.1:${port}/${script ? `#${new URLSearchParams({ script })}` : ""}`);
  return page;
}

const printed = (page, text) => page.locator("#output div", { hasText: text }).first().waitFor();
const picture = (page) => page.locator("#world").evaluate((canvas) => canvas.toDataURL());

async function replaceText(page, text) {
  await page.locator(".cm-content").click();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText(text);
}

test("the examples run, with colours, bytecode and actors that move", async () => {
  const page = await open();
  await printed(page, "The watch begins");
  await page.locator(".bp-keyword", { hasText: "blueprint" }).first().waitFor();
  const before = await picture(page);
  await page.getByText(/Running at [1-9]/).waitFor();
  assert.notEqual(await picture(page), before);
  assert.match(await page.locator("#bytecode").textContent(), /Guard\.WalkTo[^]*Suspend/);
  for (const [name, line] of [["Fireworks", "Bang!"], ["Typed loot", "All of it is worth 117"]]) {
    await page.selectOption("#examples", name);
    await printed(page, line);
    assert.equal(await page.locator(".cm-lintRange, #output .fault").count(), 0);
  }
  await page.close();
});

test("an edit is reloaded into the running world, and a mistake is only shown", async () => {
  const script = (word) =>
    `// é😀\nfunction Say(N: int) { Print(${word}); }\nevent Main() { var N = 0; while true { N += 1; Say(N); await Delay(0.1); } }`;
  const page = await open(script('"old {N}"'));
  await printed(page, "old 3");
  await replaceText(page, script("Missing"));
  assert.equal(await page.locator(".cm-lintRange-error").textContent(), "Missing");
  await page.getByText("The script has mistakes. Running").waitFor();
  await replaceText(page, script('"new {N}"'));
  await printed(page, "new");
  const lines = await page.locator("#output div").allTextContents();
  assert.deepEqual(
    lines.map((line) => Number(line.split(" ")[1])),
    lines.map((_, index) => index + 1),
  );

  const shared = await browser.newPage();
  await shared.goto(page.url());
  await printed(shared, "new 1");
  await Promise.all([page.close(), shared.close()]);
});

test("printed text stays text", async () => {
  const markup = "<img src=x onerror=alert(1)><b>bold</b>";
  const page = await open(`function Main() { Print("${markup}"); Assert(false, "${markup}"); }`);
  await printed(page, "in Main");
  assert.equal(await page.locator("#output div").first().textContent(), markup);
  assert.equal(await page.locator("#output img, #output b, #bytecode b").count(), 0);
  await page.close();
});

test("a script that passes a limit gets a fault", async () => {
  const cases = [
    ["function Main() { while true {} }", "BudgetExceeded"],
    ["function Main() { Main(); }", "StackOverflow"],
    ["blueprint Doll : Actor { override event BeginPlay() { spawn Doll(); } } function Main() { spawn Doll(); }", "StackOverflow"],
    ['function Main() { var Text = "x"; while true { Text += Text; } }', /OutOfMemory|BudgetExceeded/],
    [Array.from({ length: 200 }, (_, at) => `const C${at} = ${"-(".repeat(100)}C${at + 1}${")".repeat(100)};`).join("") + "const C200 = 1;", "chain of more than"],
    [`function Main() { Print(${"(".repeat(5000)}1${")".repeat(5000)}); }`, "nested"],
  ];
  for (const [script, fault] of cases) {
    const page = await open(script);
    await printed(page, /./);
    assert.match(await page.locator("#output").textContent(), new RegExp(fault));
    await page.close();
  }
});
