"use strict";

const { browser, node } = require("globals");

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: { ...browser, ...node } }, rules: { eqeqeq: "error" } },
];
