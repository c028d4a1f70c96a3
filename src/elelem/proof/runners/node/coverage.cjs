// V8's counts for the watched files, in a process that runs tests and in the Nodes that it starts.
const { mkdirSync, readFileSync, readdirSync } = require("node:fs");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { safely } = require("./hooks.cjs");
const { processName, rerun } = require("./report.cjs");

const settings = require("./settings.json");
const tellsOfChildren = parseInt(process.versions.node, 10) >= 20;
const isWanted = settings.watched.length > 0 && !rerun && tellsOfChildren;
const CHILDRENS_FOLDER = path.join(settings.reports, `coverage-${processName}`);
const children = [];
let session;
let hasWorkers = false;

/** Call it before the project's code loads. */
function start() {
  // Taking the counts resets them, which would spoil a measurement of the user's own.
  const isMeasured =
    process.env.NODE_V8_COVERAGE || process.execArgv.includes("--experimental-test-coverage");
  if (!isWanted || isMeasured || session) return;
  const channels = require("node:diagnostics_channel");
  channels.subscribe("child_process", (started) => children.push(started.process));
  channels.subscribe("worker_threads", () => (hasWorkers = true));
  mkdirSync(CHILDRENS_FOLDER);
  process.env.NODE_V8_COVERAGE = CHILDRENS_FOLDER;
  session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
}

/** Reports nothing if code may have run unseen: in a thread, or in a process that was killed. */
function finish(report) {
  if (!session) return;
  let counted;
  session.post("Profiler.takePreciseCoverage", (_, answer) => (counted = answer.result));
  session.disconnect();
  if (hasWorkers || children.some((child) => child.pid && child.exitCode === null)) return;
  for (const name of readdirSync(CHILDRENS_FOLDER)) {
    const text = readFileSync(path.join(CHILDRENS_FOLDER, name), "utf8");
    counted = counted.concat(JSON.parse(text).result);
  }
  const scripts = counted.flatMap(({ url, functions }) => {
    const file = path.relative(settings.root, url.startsWith("file:") ? fileURLToPath(url) : url);
    if (!settings.watched.includes(file)) return [];
    const ranges = functions.flatMap((each) => each.ranges);
    return { file, ranges: ranges.map((each) => [each.startOffset, each.endOffset, each.count]) };
  });
  report.write({ type: "coverage", scripts });
}

module.exports = { finish: safely(finish), isWanted, start: safely(start) };
