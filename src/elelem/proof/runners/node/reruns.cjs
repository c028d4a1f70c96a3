// Runs tests again in a silent process, once the real run is over, to tell which are flaky.
const { appendFileSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { processName, recordsOf, rerun } = require("./report.cjs");

const settings = require("./settings.json");
const { now } = Date;
const TRIES = 3;
const MAX_TESTS = 20;

/**
 * Runs again those of `tests` that failed or are to be repeated. `launchesFor` is given the files
 * and a pattern of titles, and returns the processes to start: `launch()` with any `request`.
 */
function tryAgain(tests, launchesFor) {
  const wanted = chosen(tests);
  runAgain(wanted, "alone", launchesFor);
  // A test that passes whenever it is alone may be failing because of what ran before it.
  const alone = recordsOf(`${processName}-alone`).flat();
  const isDoubtful = ({ id, outcome }) => {
    const repeats = alone.filter((record) => record.test?.id === id);
    const passes = repeats.length > 0 && repeats.every(({ test }) => test.outcome === "passed");
    return outcome === "failed" && passes;
  };
  const doubtful = wanted.filter(isDoubtful);
  const ran = tests.filter((test) => test.outcome !== "skipped");
  const leading = ran.filter((test, index) =>
    doubtful.some((each) => each.file === test.file && index <= ran.indexOf(each)),
  );
  if (leading.length > doubtful.length) runAgain(leading, "together", launchesFor);
}

/** The tests that are worth running again. */
function chosen(tests) {
  const repeat = new Set(settings.repeat);
  const asked = tests.filter((test) => test.outcome === "passed" && repeat.has(test.id));
  const failed = tests.filter((test) => test.outcome === "failed");
  return rerun || !settings.retries ? [] : [...asked, ...failed].slice(0, MAX_TESTS);
}

/** Tells a runner which files to run, and which titles in them. */
function selection(tests) {
  const files = new Set(tests.map((test) => path.resolve(settings.root, test.file)));
  const titles = [...new Set(tests.map((test) => (test.names.at(-1) ?? "").trim()))];
  const escaped = titles.map((title) => title.replace(/[^\w ]/g, escapeCharacter));
  return { files: [...files], pattern: `(?:${escaped.join("|")})\\s*$` };
}

function escapeCharacter(character) {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** How this process was started. Take it before the tests change any of it. */
function launch() {
  return { args: [...process.execArgv], cwd: process.cwd(), env: { ...process.env } };
}

/** Each way of running tests has a budget, which all the runners in a check share. */
function runAgain(tests, way, launchesFor) {
  if (tests.length === 0) return;
  const ledger = path.join(settings.reports, `spent-${way}`);
  const request = { ...selection(tests), way, group: `${processName}-${way}` };
  for (const each of launchesFor(request)) {
    const spent = readFileSync(ledger, { encoding: "utf8", flag: "a+" })
      .split("\n")
      .reduce((sum, line) => sum + Number(line), 0);
    const began = now();
    const left = Math.max(settings.leastBudget, (began - settings.began - spent) / 5) - spent;
    if (left <= 0) return;
    startAndWait(each, { ...request, ...each.request, until: began + left }, left);
    appendFileSync(ledger, `${now() - began}\n`);
  }
}

function startAndWait({ args, cwd, env }, request, left) {
  // A rerun that has begun may finish, so that its tests clean up. Only one that hangs is killed.
  const grace = 3000 * process.uptime();
  const quiet = { ...env, ELELEM_RERUN: JSON.stringify(request) };
  quiet.NODE_V8_COVERAGE = ""; // if it were missing, Node would pass on this process's
  for (const name of Object.keys(quiet)) {
    if (name.startsWith("NODE_PRELOAD_")) delete quiet[name]; // how nyc gets in
  }
  require("node:child_process").spawnSync(process.execPath, args, {
    cwd,
    env: quiet,
    stdio: "ignore",
    timeout: Math.ceil(left + grace),
    killSignal: "SIGKILL",
  });
}

/** For a runner that is slow to start, and so makes all its tries in one process. */
async function tryRepeatedly(runOnce) {
  // One repeat alone says nothing of a test that passed.
  for (let tried = 0; tried < TRIES && (tried < 2 || now() < rerun.until); tried++) await runOnce();
}

module.exports = { TRIES, launch, tryAgain, tryRepeatedly };
