// CodeMirror, with the colours and the mistakes that the compiler finds.

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { indentUnit } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, drawSelection, keymap, lineNumbers } from "@codemirror/view";

/** @typedef {{ problems: import("@codemirror/lint").Diagnostic[], colours: [number, number, string][] }} Checked */

/** @type {import("@codemirror/state").StateEffectType<import("@codemirror/view").DecorationSet>} */
const setColours = StateEffect.define();

// Until the next answer comes, the last colours move with the text.
const colours = StateField.define({
  create: () => Decoration.none,
  update: (old, { effects, changes }) => effects.find((it) => it.is(setColours))?.value ?? old.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

/**
 * @param {HTMLElement} parent
 * @param {{ onEdit(): void, onRun(): void }} handlers
 */
export function createEditor(parent, { onEdit, onRun }) {
  const run = () => {
    onRun();
    return true;
  };
  const extensions = [
    lineNumbers(),
    lintGutter(),
    history(),
    drawSelection(),
    colours,
    indentUnit.of("    "),
    EditorState.languageData.of(() => [{ commentTokens: { line: "//" } }]),
    keymap.of([{ key: "Mod-Enter", run }, ...defaultKeymap, ...historyKeymap, indentWithTab]),
    EditorView.lineWrapping,
    EditorView.theme({}, { dark: true }),
    EditorView.contentAttributes.of({ "aria-label": "The script" }),
    EditorView.updateListener.of((update) => update.docChanged && onEdit()),
  ];
  const view = new EditorView({ parent, extensions });
  return {
    text: () => view.state.doc.toString(),
    /** @param {string} insert */
    setText: (insert) => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert }, scrollIntoView: true }),
    /** @param {Checked} checked */
    show({ problems, colours }) {
      const marks = colours.map(([from, to, name]) => Decoration.mark({ class: `bp-${name}` }).range(from, to));
      view.dispatch(setDiagnostics(view.state, problems), { effects: setColours.of(Decoration.set(marks)) });
    },
  };
}
