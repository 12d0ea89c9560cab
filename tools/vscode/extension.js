// Starts `bp lsp` and connects it to the editor. Every feature but highlighting is the server's.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
// Starts and stops wait for each other, so that there is never a second server.
let pending = Promise.resolve();

async function start() {
  const settings = vscode.workspace.getConfiguration("bpvm");
  const [command, ...args] = settings.get("server.command");
  const initializationOptions = { mods: settings.get("mods"), game: settings.get("game") };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "bp" }));
  try {
    client = new LanguageClient("bpvm", "bpvm", { command, args }, { documentSelector, initializationOptions });
    await client.start();
  } catch (error) {
    vscode.window.showErrorMessage(
      `Cannot start \`${command}\`: ${error.message ?? error}. Install bp, or set bpvm.server.command.`,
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

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand("bpvm.restartServer", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("bpvm") && restart()),
  );
  return restart();
};

exports.deactivate = () => pending.then(stop);
