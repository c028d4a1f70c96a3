// jest, watched through three functions of its packages, so any program that wraps it counts.
const { readFileSync } = require("node:fs");
const { hideFromTests } = require("./environment.cjs");
const { atExit, onLoad, safely, withExports } = require("./hooks.cjs");
const { Report, identifier, rerun } = require("./report.cjs");
const reruns = require("./reruns.cjs");

const settings = require("./settings.json");
const SKIPPED = ["pending", "skipped", "todo", "disabled"];

let run; // the call of runCLI that is under way

function install() {
  const replace = (pattern, change) => {
    onLoad(pattern, (module) => (module.exports = change(module.exports, module.filename)));
  };
  replace(/\/@jest\/core\/build\/(index|jest)\.js$/, withRunCLI);
  replace(/\/jest-config\/build\/index\.js$/, withReadConfigs);
  replace(/\/@jest\/test-result\/build\/index\.js$/, withAddResult);
}

function withRunCLI(core, coreFile) {
  // Not async, or it would show in stack traces.
  function runCLI(argv, projects) {
    if (run) return core.runCLI(argv, projects);
    const current = (run = safely(() => new JestRun({ coreFile, argv, projects }))());
    const ended = (outcome) => {
      safely(() => current.report.end())();
      return outcome;
    };
    const cleanUp = () => {
      run = undefined;
      current?.restoreEnvironment();
    };
    return core.runCLI(argv, projects).then(ended).finally(cleanUp);
  }
  return withExports(core, { runCLI });
}

function withReadConfigs(jestConfig) {
  async function readConfigs(...args) {
    const read = await jestConfig.readConfigs(...args);
    return safely(() => run.configure(read))() ?? read;
  }
  return withExports(jestConfig, { readConfigs });
}

function withAddResult(testResult) {
  function addResult(all, ofFile) {
    safely(() => run.add(ofFile))();
    return testResult.addResult(all, ofFile);
  }
  return withExports(testResult, { addResult });
}

class JestRun {
  constructor(call) {
    this.call = call;
    this.launch = reruns.launch();
    this.restoreEnvironment = hideFromTests();
  }

  configure(read) {
    const given = read.globalConfig;
    if (this.report) return read; // the project's own code is asking
    if (given.listTests || this.call.argv.showConfig || this.call.argv.clearCache) return read;
    this.report = new Report("jest");
    this.hidesLocations = !read.configs.some((config) => config.testLocationInResults);
    atExit(() => this.tryAgain());
    const changes = { ...(settings.thorough && { bail: 0 }), ...(rerun && rerunConfig()) };
    const globalConfig = Object.freeze({ ...given, ...changes });
    this.failuresToBail = globalConfig.bail || Infinity;
    const located = (config) => Object.freeze({ ...config, testLocationInResults: true });
    return { ...read, globalConfig, configs: read.configs.map(located) };
  }

  add({ testFilePath, displayName, testExecError, testResults }) {
    const identify = identifier(testFilePath, displayName?.name);
    if (testExecError && testResults.length === 0) {
      this.report.loadError(testFilePath, testExecError.message || testExecError.stack);
    }
    const source = safely(() => readFileSync(testFilePath, "utf8").split("\n"))() ?? [];
    for (const test of testResults) {
      const line = test.location?.line;
      if (this.hidesLocations) test.location = null;
      const outcome = outcomeOf(test, source[line - 1] ?? "");
      const identity = identify([...test.ancestorTitles, test.title]);
      this.report.test(identity, outcome, { line, message: test.failureMessages[0] });
      if (test.status === "failed" && --this.failuresToBail === 0) this.report.end();
    }
  }

  tryAgain() {
    const args = [...this.launch.args, require.resolve("./jest_again.cjs")];
    reruns.tryAgain(this.report.tests, () => [{ ...this.launch, args, request: this.call }]);
  }
}

function outcomeOf(test, declaration) {
  if (SKIPPED.includes(test.status)) return "skipped";
  // Before version 30, the result does not say which tests are marked.
  const isMarked = test.failing ?? /^\s*\w+(\.\w+)*\.failing\b/.test(declaration);
  if (isMarked) return "expected_failure";
  if (test.status === "failed") return "failed";
  return test.invocations > 1 ? "flaky" : "passed";
}

function rerunConfig() {
  return {
    bail: 0,
    collectCoverage: false,
    json: false,
    maxWorkers: 1,
    nonFlagArgs: rerun.files,
    notify: false,
    outputFile: undefined,
    reporters: [["default", {}]],
    testNamePattern: rerun.pattern,
    testResultsProcessor: undefined,
    updateSnapshot: "none",
    // The files are named, so no other way of choosing them applies.
    runTestsByPath: true,
    findRelatedTests: false,
    onlyChanged: false,
    onlyFailures: false,
    shard: undefined,
  };
}

module.exports = { install };
