"use strict";

const { node } = require("globals");

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: node }, rules: { eqeqeq: "error" } },
];
