"use strict";

module.exports = [
  require("@eslint/js").configs.recommended,
  {
    files: ["*.js"],
    languageOptions: { globals: require("globals").browser },
    rules: { eqeqeq: "error" },
  },
];
