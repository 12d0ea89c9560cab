// Starts `bp lsp` and connects it to the editor. Every feature but debugging and the grammar is the server's.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { registerDebugging } = require("./debugging");

/** @type {LanguageClient | undefined} */
let client;
// Starts and stops wait for each other, so that there is never a second server.
let pending = Promise.resolve();

async function start() {
  const settings = vscode.workspace.getConfiguration("bpvm");
  const [command, ...args] = settings.get("server.command", ["bp", "lsp"]);
  const initializationOptions = { mods: settings.get("mods"), game: settings.get("game") };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "bp" }));
  try {
    client = new LanguageClient("bpvm", "bpvm", { command, args }, { documentSelector, initializationOptions });
    await client.start();
  } catch (error) {
    vscode.window.showErrorMessage(
      `Cannot start \`${command}\`: ${error instanceof Error ? error.message : error}. Install bp, or set bpvm.server.command.`,
    );
  }
}

async function stop() {
  const stopping = client;
  client = undefined;
  // A server that has failed cannot be asked to stop, and need not be.
  await stopping?.dispose().catch(() => {});
}

function restart() {
  return (pending = pending.then(stop).then(start));
}

/** @type {import("./debugging").Ask} */
async function askAboutProgram(uri) {
  await pending;
  return client?.isRunning() ? client.sendRequest("bp/program", { textDocument: { uri: uri.toString() } }) : null;
}

/** @param {vscode.ExtensionContext} context */
exports.activate = (context) => {
  context.subscriptions.push(
    ...registerDebugging(askAboutProgram),
    vscode.commands.registerCommand("bpvm.restartServer", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("bpvm") && restart()),
  );
  return restart();
};

exports.deactivate = () => pending.then(stop);
