// `bp debug` under the protocol's own test client. BP names the command, if it is not on the PATH.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { test } = require("node:test");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const SCRIPT = `latent function Count(Last: int) -> int {
    var Sum = 0;
    for Number in 1..=Last {
        await Delay(0.5);
        Sum += Number;
    }
    return Sum;
}
event Main() {
    let Sum = await Count(3);
    Print(Sum);
    Print(1 / (Sum - 6));
}
`;

/**
 * @param {import("node:test").TestContext} context
 * @returns {{ client: DebugClient, program: string }}
 */
function start(context) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "bp-"));
  const program = path.join(folder, "count.bp");
  fs.writeFileSync(program, SCRIPT);
  const adapter = spawn(process.env.BP ?? "bp", ["debug"], { stdio: ["pipe", "pipe", "inherit"] });
  // Its own `start` cannot give the adapter an argument.
  const client = new (class extends DebugClient {
    constructor() {
      super("", "", "bp");
      this.connect(adapter.stdout, adapter.stdin);
      this.defaultTimeout = 60_000;
    }
  })();
  context.after(() => {
    adapter.kill();
    fs.rmSync(folder, { recursive: true });
  });
  return { client, program };
}

for (const tier of ["interp", "jit", "auto"]) {
  test(`breakpoints, steps in both directions, output and faults in ${tier}`, async (context) => {
    const { client, program } = start(context);
    const thread = { threadId: 1 };
    /** @type {(request: Promise<unknown>, reason: string, line: number) => Promise<number>} */
    const frameAfter = async (request, reason, line) => {
      const [stack] = await Promise.all([client.assertStoppedLocation(reason, { path: program, line }), request]);
      return stack.body.stackFrames[0].id;
    };

    await client.hitBreakpoint({ program, tier }, { path: program, line: 4 });
    await client.setBreakpointsRequest({ source: { path: program }, breakpoints: [] });
    await client.setExceptionBreakpointsRequest({ filters: ["fault"] });
    await frameAfter(client.nextRequest(thread), "step", 5);
    const { stackFrames } = (await client.stackTraceRequest(thread)).body;
    assert.deepEqual(
      stackFrames.map((frame) => frame.name),
      ["Count", "Main"],
    );

    const frameId = await frameAfter(client.stepBackRequest(thread), "step", 4);
    const [locals] = (await client.scopesRequest({ frameId })).body.scopes;
    const { variables } = (await client.variablesRequest(locals)).body;
    assert.deepEqual(
      variables.map(({ name, value }) => `${name} = ${value}`),
      ["Last = 3", "Sum = 0", "Number = 1"],
    );

    await Promise.all([client.assertOutput("stdout", "6\n"), frameAfter(client.continueRequest(thread), "exception", 12)]);
    assert.equal((await client.exceptionInfoRequest(thread)).body.exceptionId, "DivideByZero");
    await Promise.all([client.waitForEvent("terminated"), client.continueRequest(thread)]);
    await client.disconnectRequest();
  });
}
