// Leaves out the test files that hold no wanted test.
"use strict";

const { wantsFile } = require("./filter.cjs");

/** @param {string[]} files */
module.exports = (files) => {
  // With none left jest would fail, and the rest of the command would not run.
  const wanted = files.some(wantsFile) ? files.filter(wantsFile) : files.slice(0, 1);
  // Version 30 reads the paths, and earlier ones the objects.
  return { filtered: wanted.flatMap((test) => [test, { test }]) };
};
