// Calls jest as it was called before, without the program around it, which may do more than test.
const { rerun } = require("./report.cjs");
const { tryRepeatedly } = require("./reruns.cjs");

const { runCLI } = require(rerun.coreFile);
const { exit } = process;
tryRepeatedly(() => runCLI(rerun.argv, rerun.projects)).finally(() => exit());
