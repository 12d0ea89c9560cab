// Launching, attaching, and the buttons over tests. The debugger itself is `bp debug`, or is in the game.

const vscode = require("vscode");

const USUAL_PORT = 4711;
const LAUNCH = { type: "bp", request: "launch", name: "Run the scripts" };
const ATTACH = { type: "bp", request: "attach", name: "Attach to the game" };

/**
 * What the language server knows of the program that a file is in.
 * @typedef {{ program: string, mods: string[], testLines: number[] }} Facts
 * @typedef {(uri: vscode.Uri) => Promise<Facts | null | undefined>} Ask
 */

/** @type {vscode.DebugAdapterDescriptorFactory} */
const adapters = {
  createDebugAdapterDescriptor({ configuration, workspaceFolder }) {
    if (configuration.request === "attach") {
      return new vscode.DebugAdapterServer(configuration.port ?? USUAL_PORT, configuration.host ?? "127.0.0.1");
    }
    // It is the same program as the server, so that it has the same natives.
    const [command, ...args] = vscode.workspace.getConfiguration("bpvm").get("server.command", ["bp", "lsp"]);
    const before = args.includes("lsp") ? args.slice(0, args.lastIndexOf("lsp")) : args;
    return new vscode.DebugAdapterExecutable(command, [...before, "debug"], { cwd: workspaceFolder?.uri.fsPath });
  },
};

/**
 * Without a `program`, a launch is of the one that the active file is in.
 * @param {Ask} ask
 * @returns {vscode.DebugConfigurationProvider}
 */
function configurations(ask) {
  return {
    provideDebugConfigurations: () => [LAUNCH, ATTACH],
    async resolveDebugConfiguration(_folder, given) {
      const configuration = { ...LAUNCH, ...given };
      if (configuration.request === "attach" || given.program) {
        return configuration;
      }
      const document = vscode.window.activeTextEditor?.document;
      const facts = document?.languageId === "bp" && (await ask(document.uri));
      if (!facts) {
        vscode.window.showErrorMessage("Open a .bp file of the program that you want to run.");
        return undefined;
      }
      return { mod: facts.mods, ...configuration, program: facts.program };
    },
  };
}

/**
 * @param {Ask} ask
 * @returns {vscode.CodeLensProvider}
 */
function testButtons(ask) {
  return {
    async provideCodeLenses({ uri }) {
      const lines = (await ask(uri))?.testLines ?? [];
      return lines.flatMap((line) => {
        const range = new vscode.Range(line, 0, line, 0);
        return [
          new vscode.CodeLens(range, { title: "Run test", command: "bpvm.runTest", arguments: [uri, line] }),
          new vscode.CodeLens(range, { title: "Debug test", command: "bpvm.debugTest", arguments: [uri, line] }),
        ];
      });
    },
  };
}

/**
 * The command that starts the test at a line, or else at the cursor.
 * @param {Ask} ask
 * @param {boolean} noDebug
 */
function testCommand(ask, noDebug) {
  return async (
    uri = vscode.window.activeTextEditor?.document.uri,
    line = vscode.window.activeTextEditor?.selection.active.line ?? 0,
  ) => {
    const facts = uri && (await ask(uri));
    if (facts) {
      const test = { test: true, program: facts.program, mod: facts.mods, at: `${uri.fsPath}:${line + 1}` };
      const configuration = { ...LAUNCH, ...test, name: "Test", internalConsoleOptions: "openOnSessionStart" };
      await vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(uri), configuration, { noDebug });
    }
  };
}

/**
 * @param {Ask} ask
 * @returns {vscode.Disposable[]}
 */
exports.registerDebugging = (ask) => [
  vscode.debug.registerDebugAdapterDescriptorFactory("bp", adapters),
  vscode.debug.registerDebugConfigurationProvider("bp", configurations(ask)),
  vscode.languages.registerCodeLensProvider({ scheme: "file", language: "bp" }, testButtons(ask)),
  vscode.commands.registerCommand("bpvm.attach", () => vscode.debug.startDebugging(undefined, ATTACH)),
  vscode.commands.registerCommand("bpvm.runTest", testCommand(ask, true)),
  vscode.commands.registerCommand("bpvm.debugTest", testCommand(ask, false)),
];
