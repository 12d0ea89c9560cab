// The grammar, run by the same engine as in the editor.

const assert = require("node:assert");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

const read = (file) => fs.readFileSync(path.join(__dirname, file), "utf8");

const engine = oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
const grammar = new textmate.Registry({
  onigLib: engine.then(() => oniguruma),
  loadGrammar: async () => JSON.parse(read("syntaxes/bp.tmLanguage.json")),
}).loadGrammar("source.bp");

/** The innermost scope at the first `word` in `line`. */
async function scopeOf(line, word) {
  const { tokens } = (await grammar).tokenizeLine(line, textmate.INITIAL);
  return tokens.find((token) => token.endIndex > line.indexOf(word)).scopes.at(-1);
}

test("every keyword of the lexer is highlighted", async () => {
  const keywords = [...read("../../compiler/src/syntax/lexer.rs").matchAll(/#\[token\("([a-z]+)"\)\]/g)];
  assert(keywords.length > 30);
  for (const [, word] of keywords) {
    assert.match(await scopeOf(word, word), /^(keyword|storage|constant\.language|variable\.language)/, word);
  }
});

test("each sort of text has its scope", async () => {
  for (const [line, word, scope] of [
    ["blueprint Tür : Actor, Usable {", "ür", "entity.name.type"],
    ["blueprint Door : Actor, Usable {", "Usable", "entity.other.inherited-class"],
    ["@ReadOnly var Speed = 2.5e-3;", "-3", "constant.numeric"],
    ["for I in 0..9 {", "..", "keyword.operator"],
    ["let format = 1;", "for", "variable.other"],
    ["/// Its tooltip.", "Its", "comment.line.documentation"],
    ['test "it works" {', "test", "storage.type"],
    ['Print("// \\{ {F("}")} after");', "//", "string.quoted"],
    ['Print("// \\{ {F("}")} after");', "F", "entity.name.function"],
    ['Print("// \\{ {F("}")} after");', "after", "string.quoted"],
    ['Print("{Speed:>8.2}");', ":>8", "constant.other.format"],
    ['Print("{F(() => { if A { B(); } })} after");', "after", "string.quoted"],
    ['Print("""a "b" c""");', "b", "string.quoted.triple"],
    ["use Frost.Boss;", "use", "keyword"],
    ["try { A(); } catch Trouble {", "catch", "keyword.control"],
    ["for I in 9..0 by -1 {", "by", "keyword.control"],
    ["let by = static + try;", "by", "variable.other"],
    ["let by = static + try;", "static", "variable.other"],
    ["static pure function F() {", "static", "storage.modifier"],
    ["A?.B ?? (C => D)", "=>", "keyword.operator"],
    ['Print("{Speed:.2} \\u{1F600}");', ":.2", "constant.other.format"],
    ['Print("{Speed:.2} \\u{1F600}");', "1F600", "constant.character.escape"],
  ]) {
    const found = await scopeOf(line, word);
    assert(found.startsWith(scope), `${word} in ${line} is ${found}`);
  }
});

test("a string that is not closed ends with its line", async () => {
  const { ruleStack } = (await grammar).tokenizeLine('Print("open {F("too', textmate.INITIAL);
  assert.equal(ruleStack.depth, 1);
});
