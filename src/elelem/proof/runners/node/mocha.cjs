// mocha, watched through its class Mocha and the events of the Runner that this makes.
const coverage = require("./coverage.cjs");
const { hideFromTests } = require("./environment.cjs");
const { atExit, mainFile, onLoad, safely } = require("./hooks.cjs");
const { Report, identifier, rerun } = require("./report.cjs");
const reruns = require("./reruns.cjs");

const settings = require("./settings.json");
const PROGRAM = /\/mocha\/(bin\/_?mocha|lib\/cli\/cli)(\.c?js)?$/;

function install() {
  if (!PROGRAM.test(mainFile)) return;
  const launch = reruns.launch();
  launch.args.push(...process.argv.slice(1));
  let isWatched = false;
  onLoad(/\/mocha\/lib\/mocha\.c?js$/, ({ exports }) => {
    if (isWatched) return;
    isWatched = true;
    coverage.start();
    watch(exports, launch);
  });
}

/** Only the first Mocha counts. A later one is some test's own. */
function watch(Mocha, launch) {
  const { loadFilesAsync, run } = Mocha.prototype;
  let first;
  const watcherOf = safely((mocha) => {
    first ??= new MochaRun(mocha, launch);
    return first.mocha === mocha ? first : undefined;
  });
  Mocha.prototype.loadFilesAsync = async function (...args) {
    const watcher = watcherOf(this);
    try {
      return await loadFilesAsync.apply(this, args);
    } catch (error) {
      safely(() => watcher.failToLoad(error))();
      throw error;
    }
  };
  Mocha.prototype.run = function (...args) {
    const watcher = watcherOf(this);
    safely(() => watcher.beforeRun())();
    const runner = run.apply(this, args);
    safely(() => watcher.listen(runner))();
    return runner;
  };
}

class MochaRun {
  constructor(mocha, launch) {
    this.mocha = mocha;
    this.report = new Report("mocha");
    this.identifiers = new Map();
    this.waiting = new Map(); // tests with no outcome yet, each with its identity
    this.recorded = new Map();
    hideFromTests();
    atExit(() => {
      coverage.finish(this.report);
      reruns.tryAgain(this.report.tests, () => Array(reruns.TRIES).fill(launch));
    });
  }

  failToLoad(error) {
    this.report.loadError("", error); // mocha gives up on every file
    this.report.end();
  }

  beforeRun() {
    const { mocha } = this;
    if (settings.thorough || rerun) {
      mocha.options.bail = false;
      eachSuite(mocha.suite, (suite) => suite.bail(false));
    }
    if (rerun) {
      // Every file has been loaded, since any of them may hold hooks for all.
      mocha.reporter(function Silent() {}).grep(new RegExp(rerun.pattern));
      mocha.options.invert = false;
    }
    // Now, because `.only` will take the other tests out of their suites.
    mocha.suite.eachTest((test) => this.waiting.set(test, this.identify(test)));
  }

  identify(test) {
    const file = test.file ?? mainFile;
    if (!this.identifiers.has(file)) this.identifiers.set(file, identifier(file));
    return this.identifiers.get(file)(test.titlePath());
  }

  listen(runner) {
    const on = (event, listener) => runner.on(event, safely(listener));
    on("pass", (test) => this.record(test, test.currentRetry() > 0 ? "flaky" : "passed"));
    on("pending", (test) => this.record(test, "skipped"));
    on("fail", (failed, error) => {
      this.hasBailed = failed.parent?.bail?.();
      if (failed.type === "hook") this.failWaiting(failed.parent, error);
      else if (failed.type === "test") this.record(failed, "failed", error);
    });
    on("end", () => {
      if (!this.hasBailed) [...this.waiting.keys()].forEach((test) => this.record(test, "skipped"));
      this.report.end();
    });
  }

  /** A hook that fails keeps the rest of its suite from running. */
  failWaiting(suite, error) {
    suite.eachTest((test) => {
      if (this.waiting.has(test) && !test.isPending()) this.record(test, "failed", error);
    });
  }

  record(attempt, outcome, message) {
    const test = attempt.retriedTest?.() || attempt;
    // With --parallel, tests are first heard of here. And one that passed may still fail.
    const identity = this.waiting.get(test) ?? this.recorded.get(test) ?? this.identify(test);
    this.waiting.delete(test);
    this.recorded.set(test, identity);
    this.report.test(identity, outcome, { message });
  }
}

function eachSuite(suite, action) {
  action(suite);
  suite.suites.forEach((inner) => eachSuite(inner, action));
}

module.exports = { install };
