const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["dist"] },
  configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
