// node:test, watched in the process of each test file. A reporter would not do: it cannot be
// added without displacing the default one, and it hears nothing of a file that exits early.
const { AsyncResource } = require("node:async_hooks");
const { readFileSync, readdirSync, realpathSync } = require("node:fs");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const coverage = require("./coverage.cjs");
const { hideFromTests } = require("./environment.cjs");
const { atExit, mainFile, safely } = require("./hooks.cjs");
const { Report, identifier, processName } = require("./report.cjs");
const reruns = require("./reruns.cjs");

const settings = require("./settings.json");
const RUNNER = "node --test";
const NOT_FOR_RERUNS =
  /^--(test|test-(name-pattern|update-snapshots|rerun-failures|reporter.*)|.*test-coverage.*)(=|$)/;

function install() {
  const isChild = "NODE_TEST_CONTEXT" in process.env && mainFile !== "";
  let run = isChild ? new FileRun(true) : undefined;
  if (!isChild && coverage.isWanted && namesNodeTest(mainFile)) coverage.start();
  onEachTest((test) => {
    if (!test.parent) return; // the root, or a hook
    run ??= kindOf(test) === "FileTest" ? new ParentRun() : new FileRun(false);
    run.add(test);
  });
}

/** Node keeps its class Test to itself, but that is an AsyncResource which sets this property. */
function onEachTest(listener) {
  const plain = { configurable: true, enumerable: true, writable: true };
  Object.defineProperty(AsyncResource.prototype, "readySubtests", {
    configurable: true,
    set(value) {
      Object.defineProperty(this, "readySubtests", { ...plain, value });
      safely(listener)(this);
    },
  });
}

function whenFinished(test, listener) {
  const postRun = test.postRun;
  test.postRun = function (...args) {
    const result = postRun.apply(this, args);
    safely(listener)();
    return result;
  };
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
    process.on("uncaughtExceptionMonitor", safely((error) => this.notice(error)));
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
    const line = lineage(test);
    const names = line.map((each) => each.name);
    const depth = line.findIndex((each) => kindOf(each) !== "Suite") + 1;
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
    for (const records of this.childrensRecords()) {
      const args = records.find((record) => record.type === "launch")?.args;
      for (const { test } of records.filter((record) => record.type === "test")) {
        argsByFile.set(test.file, args);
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

  childrensRecords() {
    const names = readdirSync(settings.reports).filter((name) => name.startsWith(`${processName}.`));
    return names.sort().map((name) => {
      const lines = readFileSync(path.join(settings.reports, name), "utf8").split("\n");
      return lines.map(safely((line) => JSON.parse(line))).filter(Boolean);
    });
  }
}

function tryAgain(tests, launchFor) {
  const chosen = reruns.chosen(tests);
  for (let tried = 0; tried < reruns.TRIES; tried++) {
    for (const file of new Set(chosen.map((test) => test.file))) {
      const { files, pattern } = reruns.selection(chosen.filter((test) => test.file === file));
      const { args, cwd, env } = launchFor(file);
      reruns.runAgain(
        {
          args: [...forRerun(args), `--test-name-pattern=${pattern}`, ...files],
          cwd,
          env: { ...env, NODE_TEST_CONTEXT: "child-v8" }, // a child runs no reporter of the user's
        },
        {},
      );
    }
  }
}

/** Drops the options that choose tests or write files, each with its value. */
function forRerun(args) {
  const isValue = (index) => !args[index].startsWith("-") && !args[index - 1]?.includes("=");
  return args.filter((_, index) => !NOT_FOR_RERUNS.test(args[isValue(index) ? index - 1 : index]));
}

function outcomeOf(test) {
  if (test.skipped || lineage(test).some((each) => each.filtered)) return "skipped";
  if (lineage(test).some((each) => each.isTodo)) {
    const hasBody = test.fn !== Function.prototype;
    return hasBody ? "expected_failure" : "skipped";
  }
  if (test.expectFailure) return "expected_failure";
  // With `only: false` under a filter, Node passes a test whose body it has thrown away.
  if (test.only === false && test.fn === Function.prototype) return "skipped";
  return test.passed ? "passed" : "failed";
}

/** The suites and tests around a test, outermost first, and then the test. */
function lineage(test) {
  return test.parent ? [...lineage(test.parent), test] : [];
}

function kindOf(test) {
  return test.constructor.name;
}

function declaredIn(test) {
  return asPath(test.loc.file);
}

function asPath(place) {
  return place.startsWith("file:") ? fileURLToPath(place) : place;
}

/** Nothing if a loader has moved the text, as tsx does by putting it all on one line. */
function lineOf(test, file) {
  const { line, column } = test.loc;
  const fits = declaredIn(test) === file && column <= linesOf(file)[line - 1].length;
  return fits ? line : undefined;
}

const sources = new Map();

function linesOf(file) {
  if (!sources.has(file)) sources.set(file, readFileSync(file, "utf8").split("\n"));
  return sources.get(file);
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
