// vitest, watched through its class Vitest. Naming a reporter would displace the configured ones.
const Module = require("node:module");
const { hideFromTests } = require("./environment.cjs");
const { atExit, mainFile, safely } = require("./hooks.cjs");
const { Report, identifier, rerun } = require("./report.cjs");
const reruns = require("./reruns.cjs");

const settings = require("./settings.json");
const PROGRAM = /\/vitest\/(vitest\.mjs|dist\/cli\.js)$/;

function install() {
  if (!PROGRAM.test(mainFile)) return;
  const launch = reruns.launch();
  launch.args.push(...process.argv.slice(1));
  globalThis[Symbol.for("elelem.vitest")] = safely((Vitest) => watch(Vitest, launch));
  if (parseInt(process.versions.node, 10) >= 25) {
    Module.registerHooks({ load: (url, context, next) => exposed(url, next(url, context)) });
  } else {
    const hook = `${exposed}
      export const load = async (url, context, next) => exposed(url, await next(url, context));`;
    Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
  }
}

/** The class is exported by no public module, so its own module is made to hand it over. */
function exposed(url, loaded) {
  if (!url.includes("/vitest/dist/") || loaded.format !== "module") return loaded;
  const source = Buffer.from(loaded.source ?? "").toString();
  if (!/^(class Vitest|var Vitest = class) /m.test(source)) return loaded;
  return { ...loaded, source: `${source}\n;globalThis[Symbol.for("elelem.vitest")]?.(Vitest);` };
}

function watch(Vitest, launch) {
  const start = Vitest.prototype.start;
  async function startWatched(vitest, filters) {
    const run = safely(() => new VitestRun(vitest, launch))();
    try {
      return await start.call(vitest, filters);
    } finally {
      safely(() => run.finish())();
    }
  }
  Vitest.prototype.start = function (filters) {
    if (this.mode === "benchmark") return start.call(this, filters);
    if (rerun) return reruns.tryRepeatedly(() => startWatched(this, rerun.files));
    return startWatched(this, filters);
  };
}

class VitestRun {
  constructor(vitest, launch) {
    this.vitest = vitest;
    this.report = new Report("vitest");
    this.lines = new Map();
    hideFromTests();
    const configs = [vitest.config, ...vitest.projects.map((project) => project.config)];
    safely(allowSharedPackages)(vitest);
    if (settings.thorough || rerun) configs.forEach((config) => (config.bail = 0));
    if (rerun) silence(vitest, configs);
    else if (!configs.some((config) => config.includeTaskLocation)) this.locateTests(configs);
    atExit(() => reruns.tryAgain(this.report.tests, () => [launch]));
  }

  /** Reporters would print the locations, so they are taken off the tasks as these arrive. */
  locateTests(configs) {
    const { state } = this.vitest;
    const collectFiles = state.collectFiles;
    const takeLocation = (task) => {
      if (task.location) this.lines.set(task.id, task.location.line);
      delete task.location;
      task.tasks?.forEach(takeLocation);
    };
    state.collectFiles = (...args) => {
      safely(() => args.at(-1).forEach(takeLocation))();
      return collectFiles.apply(state, args);
    };
    configs.forEach((config) => (config.includeTaskLocation = true));
  }

  finish() {
    const { state, config } = this.vitest;
    this.isComplete = true;
    for (const file of state.getFiles()) {
      if (file.result?.state === "fail" && file.tasks.length === 0) {
        this.report.loadError(file.filepath, file.result.errors?.[0]);
      }
      if (file.tasks.length === 0 && isUnsettled(file)) this.isComplete = false;
      this.addTasks(file, [], identifier(file.filepath, file.projectName), undefined);
    }
    const hasBailed = config.bail && this.report.tests.some((test) => test.outcome === "failed");
    if (this.isComplete || hasBailed) this.report.end();
  }

  /** `outerError` is from the hook of a suite, whose tests vitest then calls skipped. */
  addTasks(suite, outerNames, identify, outerError) {
    const error = suite.result?.errors?.[0] ?? outerError;
    for (const task of suite.tasks) {
      const names = [...outerNames, task.name];
      if (task.tasks) {
        this.addTasks(task, names, identify, error);
        continue;
      }
      const identity = identify(names);
      const outcome = outcomeOf(task, error);
      const line = task.location?.line ?? this.lines.get(task.id);
      const message =
        outcome === "failed" ? (task.result?.errors?.[0] ?? error) : task.result?.note;
      if (outcome) this.report.test(identity, outcome, { line, message });
      else this.isComplete = false;
    }
  }
}

/** In web tests vite loads nothing from outside the project, where a copy has its packages. */
function allowSharedPackages(vitest) {
  for (const project of vitest.projects) {
    (project.vite ?? project.server).config.server.fs.allow.push(...settings.shared);
  }
}

function isUnsettled(task) {
  return ["run", "queued", undefined].includes(task.result?.state) && task.mode !== "skip";
}

/** Nothing for a test that never came to an end. */
function outcomeOf(task, suiteError) {
  const { state, retryCount, pending } = task.result ?? {};
  if (state === "pass" || state === "fail") {
    if (task.fails) return "expected_failure";
    if (state === "fail") return "failed";
    return retryCount > 0 ? "flaky" : "passed";
  }
  if (task.mode === "todo" || pending) return "skipped";
  const wasLeftOut = task.mode === "skip" && !task.result;
  if (suiteError && !wasLeftOut) return "failed";
  return isUnsettled(task) ? undefined : "skipped";
}

function silence(vitest, configs) {
  vitest.reporters = [];
  vitest.configOverride.testNamePattern = new RegExp(rerun.pattern);
  vitest.snapshot.options.updateSnapshot = "none";
  vitest.cache.results.writeToCache = async () => {};
  for (const config of configs) {
    Object.assign(config, { changed: false, related: undefined, shard: undefined, watch: false });
    config.coverage.enabled = false;
    config.snapshotOptions.updateSnapshot = "none";
  }
}

module.exports = { install };
