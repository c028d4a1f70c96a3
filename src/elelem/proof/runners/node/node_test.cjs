// node:test, watched in the process of each test file. A reporter would not do: it cannot be
// added without displacing the default one, and it hears nothing of a file that exits early.
const { realpathSync } = require("node:fs");
const path = require("node:path");
const coverage = require("./coverage.cjs");
const { hideFromTests } = require("./environment.cjs");
const { atExit, mainFile, safely } = require("./hooks.cjs");
const { Report, identifier } = require("./report.cjs");
const reruns = require("./reruns.cjs");
const { RUNNER, ParentRun, tryAgain } = require("./node_test_parent.cjs");
const {
  asPath,
  declaredIn,
  kindOf,
  lineOf,
  lineage,
  linesOf,
  onEachTest,
  outcomeOf,
  whenFinished,
} = require("./node_test_objects.cjs");

const settings = require("./settings.json");

function install() {
  const isChild = "NODE_TEST_CONTEXT" in process.env && mainFile !== "";
  let run = isChild ? new FileRun(true) : undefined;
  const isAlone = !isChild && !process.execArgv.includes("--test");
  if (isAlone && coverage.isWanted && namesNodeTest(mainFile)) coverage.start();
  onEachTest((test) => {
    if (!test.parent) return; // the root, or a hook
    run ??= kindOf(test) === "FileTest" ? new ParentRun() : new FileRun(false);
    run.add(test);
  });
}

/** A process in which tests run: a child of `node --test`, or `node some.test.js`. */
class FileRun {
  constructor(isChild) {
    const group = process.env.ELELEM_TEST_GROUP;
    delete process.env.ELELEM_TEST_GROUP;
    this.launch = reruns.launch();
    this.report = new Report(RUNNER, group);
    this.identifiers = new Map();
    this.waiting = new Map(); // tests with no outcome yet, each with its identity
    if (isChild) {
      this.report.write({ type: "launch", args: this.launch.args });
      coverage.start();
    }
    hideFromTests();
    process.on(
      "uncaughtExceptionMonitor",
      safely((error) => this.notice(error)),
    );
    atExit((status) => {
      this.finish(status);
      coverage.finish(this.report);
      if (!isChild) tryAgain(this.report.tests, () => this.launch);
    });
  }

  add(test) {
    this.root = test.root ?? lineage(test)[0].parent;
    if (kindOf(test) === "Suite") {
      whenFinished(test, () => this.recordSuite(test));
      return;
    }
    const file = this.fileOf(test);
    if (!this.identifiers.has(file)) this.identifiers.set(file, identifier(file));
    const names = lineage(test).map((each) => each.name);
    const depth = lineage(test).findIndex((each) => kindOf(each) !== "Suite") + 1;
    this.waiting.set(test, this.identifiers.get(file)(names.slice(0, depth), names.slice(depth)));
    whenFinished(test, () => this.record(test, outcomeOf(test)));
  }

  /** Without isolation, one process runs all the files. */
  fileOf(test) {
    if (!this.launch.args.includes("--test")) return mainFile;
    return realpathSync(test.entryFile ?? declaredIn(lineage(test)[0]));
  }

  record(test, outcome) {
    const identity = this.waiting.get(test);
    if (!this.waiting.delete(test)) return;
    const line = safely(lineOf)(test, path.resolve(settings.root, identity.file));
    const cause = lineage(test).find((each) => each.error?.failureType === "hookFailed") ?? test;
    const message = outcome === "failed" ? (cause.error?.cause ?? cause.error) : test.message;
    this.report.test(identity, outcome, { line, message });
  }

  recordSuite(suite) {
    if (suite.error?.failureType === "testCodeFailure") {
      this.report.loadError(this.fileOf(suite), suite.error.cause);
    } else if (suite.passed) {
      // A filter left the suite out whole.
      for (const test of this.waiting.keys()) {
        if (lineage(test).includes(suite)) this.record(test, "skipped");
      }
    }
  }

  notice(uncaught) {
    this.uncaught = uncaught;
    // While its harness is starting, Node throws the error again, and then dies with no `exit`.
    const harness = this.root?.harness;
    if (harness?.bootstrapComplete === false || harness?.bootstrapPromise) {
      this.report.loadError(mainFile, uncaught);
      this.report.end();
    }
  }

  finish(status) {
    const exitedBy = callerOfExit();
    if (this.root) {
      const isTearingDown = this.root.hooks?.after.some((hook) => hook.startTime);
      const reachedEnd = this.root.reported || (isTearingDown && this.waiting.size === 0);
      const threwOutside = this.root.diagnostics.some((said) => /^Error: A resource/.test(said));
      const crashed = !reachedEnd && !exitedBy && this.uncaught;
      if (threwOutside || crashed) this.report.loadError(mainFile, this.uncaught);
      if (reachedEnd || crashed) this.report.end();
    } else if (namesNodeTest(mainFile) || process.moduleLoadList.includes("NativeModule test")) {
      if (this.uncaught) this.report.loadError(mainFile, this.uncaught);
      if (!exitedBy) this.report.end();
    } else if (status !== 0 || !exitedBy || exitedBy === mainFile || isDependency(exitedBy)) {
      // A script with bare assertions is one test, unless the code that it tests made it leave.
      const outcome = status === 0 && !this.uncaught ? "passed" : "failed";
      this.report.test(identifier(mainFile)([]), outcome, { message: this.uncaught });
      this.report.end();
    }
  }
}

function namesNodeTest(file) {
  return safely(linesOf)(file)?.some((line) => /["']node:test["']/.test(line));
}

function isDependency(file) {
  return file.includes("/node_modules/");
}

/** In a listener for `exit`: the file that called `process.exit`, if one did. */
function callerOfExit() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 30 });
  const frames = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const places = frames.map((frame) => frame.getFileName() ?? "");
  const exit = places.indexOf("node:internal/process/per_thread");
  if (exit < 0) return undefined;
  return asPath(places.slice(exit).find((place) => /^(\/|file:)/.test(place)) ?? "node:");
}

module.exports = { install };
