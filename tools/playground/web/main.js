// The page: it checks the script as it is typed, and reloads it into the running world whenever it has no mistakes.

import fireworks from "../scripts/fireworks.bp";
import guards from "../scripts/guards.bp";
import loot from "../scripts/loot.bp";
import { createEditor } from "./editor.js";
import { draw } from "./view.js";
import { Vm } from "./vm.js";

/**
 * @typedef {object} Report
 * @property {"running" | "ended" | "outdated"} state It is outdated when a reload has cancelled `Main`.
 * @property {number} seconds
 * @property {[kind: string, text: string][]} lines
 * @property {import("./view.js").Actor[]} actors
 * @property {string | null} bytecode
 */

/** @type {Record<string, string>} */
const EXAMPLES = { "Guards on patrol": guards, Fireworks: fireworks, "Typed loot": loot };
const FRAME_MILLISECONDS = 1000 / 60;
const TYPING_PAUSE_MILLISECONDS = 250;
const MOST_LINES = 1000;

/** @type {(id: string) => HTMLElement} */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const examples = /** @type {HTMLSelectElement} */ (element("examples"));
const canvas = /** @type {HTMLCanvasElement} */ (element("world"));
const output = element("output");

const checker = new Vm();
const runner = new Vm();
const editor = createEditor(element("editor"), { onEdit, onRun: run });

let isRunning = false;
let isPaused = false;
let hasMistakes = false;
let seconds = 0;
/** What the world was last given. */
let loaded = "";
let typing = 0;
let nextFrame = 0;
/** @type {import("./view.js").Actor[]} */
let actors = [];

function showStatus() {
  const state = isRunning ? (isPaused ? "Paused" : "Running") : "Ended";
  element("status").textContent = `${hasMistakes ? "The script has mistakes. " : ""}${state} at ${seconds.toFixed(1)} s`;
  element("pause").textContent = isPaused ? "Go on" : "Pause";
}

/** @param {[kind: string, text: string][]} lines */
function write(lines) {
  const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
  output.append(...lines.map(([className, text]) => Object.assign(document.createElement("div"), { className, textContent: text || " " })));
  while (output.childElementCount > MOST_LINES) {
    output.firstChild?.remove();
  }
  if (isAtEnd) {
    output.scrollTop = output.scrollHeight;
  }
}

/** @param {{ do: string, text?: string }} request */
async function tell(request) {
  /** @type {Report | { error: string } | undefined} */
  const report = await runner.ask(request);
  if (!report) {
    return;
  }
  if ("error" in report) {
    write([["fault", report.error]]);
    isRunning = false;
  } else if (report.state === "outdated") {
    return run();
  } else {
    ({ seconds, actors } = report);
    isRunning = report.state === "running";
    write(report.lines);
    draw(canvas, actors);
    if (report.bytecode !== null) {
      element("bytecode").textContent = report.bytecode;
    }
  }
  showStatus();
}

/** @returns {Promise<void>} */
function run() {
  if (runner.isBusy) {
    runner.restart();
  }
  output.replaceChildren();
  isPaused = false;
  loaded = editor.text();
  return tell({ do: "run", text: loaded });
}

async function check() {
  const text = editor.text();
  /** @type {import("./editor.js").Checked | { error: string } | undefined} */
  const checked = await checker.ask({ do: "check", text });
  if (!checked || "error" in checked || text !== editor.text()) {
    return false;
  }
  editor.show(checked);
  hasMistakes = checked.problems.some((problem) => problem.severity === "error");
  showStatus();
  return !hasMistakes;
}

/** @param {string} text */
function remember(text) {
  history.replaceState(null, "", `#${new URLSearchParams({ script: text })}`);
}

function onEdit() {
  const checking = check();
  clearTimeout(typing);
  typing = window.setTimeout(async () => {
    const text = editor.text();
    remember(text);
    if ((await checking) && text === editor.text() && text !== loaded) {
      loaded = text;
      await (isRunning ? tell({ do: "reload", text }) : run());
    }
  }, TYPING_PAUSE_MILLISECONDS);
}

/** @param {number} now */
function playFrames(now) {
  // A screen may be faster or slower than the game. After a stall, the game does not catch up.
  nextFrame = Math.max(nextFrame, now - 3 * FRAME_MILLISECONDS);
  const isReady = isRunning && !isPaused && !runner.isBusy;
  for (; isReady && nextFrame <= now; nextFrame += FRAME_MILLISECONDS) {
    tell({ do: "frame" });
  }
  requestAnimationFrame(playFrames);
}

/** @param {string} text */
function open(text) {
  editor.setText(text);
  run();
}

function openAddress() {
  open(new URLSearchParams(location.hash.slice(1)).get("script") ?? guards);
}

examples.append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
examples.onchange = () => {
  open(EXAMPLES[examples.value] ?? editor.text());
  examples.value = "";
};
element("run").onclick = run;
element("pause").onclick = () => {
  isPaused = !isPaused;
  showStatus();
};
element("share").onclick = async () => {
  remember(editor.text());
  const copying = navigator.clipboard?.writeText(location.href) ?? Promise.reject();
  write([["warning", await copying.then(() => "The link has been copied.", () => "The link is in the address bar.")]]);
};
window.onhashchange = openAddress;
window.onresize = () => draw(canvas, actors);
openAddress();
requestAnimationFrame(playFrames);
