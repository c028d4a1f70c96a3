// The process of node:test that starts the others, and in the end runs some tests again.
const { realpathSync } = require("node:fs");
const path = require("node:path");
const { atExit } = require("./hooks.cjs");
const { kindOf } = require("./node_test_objects.cjs");
const { Report, identifier, processName, recordsOf } = require("./report.cjs");
const reruns = require("./reruns.cjs");

const settings = require("./settings.json");
const RUNNER = "node --test";
const NOT_FOR_RERUNS =
  /^--(test|test-(name-pattern|update-snapshots|rerun-failures|reporter.*)|.*test-coverage.*)(=|$)/;

/** `node --test` itself, or a program that calls `run()`. It starts a process for each file. */
class ParentRun {
  constructor() {
    this.launch = reruns.launch();
    this.report = new Report(RUNNER);
    this.files = [];
    process.env.ELELEM_TEST_GROUP = processName;
    atExit(() => this.finish());
  }

  add(test) {
    if (kindOf(test) === "FileTest") this.files.push(test);
  }

  finish() {
    const argsByFile = new Map();
    const tests = [];
    for (const records of recordsOf(processName)) {
      const args = records.find((record) => record.type === "launch")?.args;
      for (const { test } of records.filter((record) => record.type === "test")) {
        argsByFile.set(path.resolve(settings.root, test.file), args);
        tests.push(test);
      }
    }
    // A script may set its status as it exits, after it has reported.
    for (const file of this.files.filter((each) => each.finished && !each.passed)) {
      const identity = identifier(realpathSync(file.loc?.file ?? file.name))([]);
      if (tests.some((test) => test.id === identity.id && test.outcome === "passed")) {
        this.report.test(identity, "failed", { message: file.error });
      }
    }
    this.report.write({ type: "coverage", scripts: [] }); // no test runs here
    if (this.files.every((file) => file.finished)) this.report.end();
    tryAgain(tests, (file) => ({ ...this.launch, args: argsByFile.get(file) }));
  }
}

/** `launchFor` is given a file's absolute path. */
function tryAgain(tests, launchFor) {
  reruns.tryAgain(tests, ({ files, pattern }) => {
    const launches = files.map((file) => {
      const { args, cwd, env } = launchFor(file);
      return {
        args: [...forRerun(args), `--test-name-pattern=${pattern}`, file],
        cwd,
        env: { ...env, NODE_TEST_CONTEXT: "child-v8" }, // a child runs no reporter of the user's
      };
    });
    return Array(reruns.TRIES).fill(launches).flat();
  });
}

/** Drops the options that choose tests or write files, each with its value. */
function forRerun(args) {
  const isValue = (index) => !args[index].startsWith("-") && !args[index - 1]?.includes("=");
  return args.filter((_, index) => !NOT_FOR_RERUNS.test(args[isValue(index) ? index - 1 : index]));
}

module.exports = { RUNNER, ParentRun, tryAgain };
