// Runs tests again in a silent process, once the real run is over, to tell which are flaky.
const { appendFileSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { rerun } = require("./report.cjs");

const settings = require("./settings.json");
const { now } = Date;
const TRIES = 3;
const MAX_TESTS = 20;
const MAX_GRACE_MS = 15000;
const SPENT = path.join(settings.reports, "spent");

/** The tests that are worth running again. */
function chosen(tests) {
  const repeat = new Set(settings.repeat);
  const asked = tests.filter((test) => test.outcome === "passed" && repeat.has(test.id));
  const failed = tests.filter((test) => test.outcome === "failed");
  return rerun ? [] : [...asked, ...failed].slice(0, MAX_TESTS);
}

/** Tells a runner which files to run, and which titles in them. */
function selection(tests) {
  const files = new Set(tests.map((test) => path.resolve(settings.root, test.file)));
  const titles = tests.map((test) => (test.names.at(-1) ?? "").trim());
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

/** Starts Node and waits for it, if the budget allows. All runners in a check share one. */
function runAgain({ args, cwd, env }, request) {
  const spent = readFileSync(SPENT, { encoding: "utf8", flag: "a+" })
    .split("\n")
    .reduce((sum, line) => sum + Number(line), 0);
  const began = now();
  const left = Math.max(settings.leastBudget, (began - settings.began - spent) / 5) - spent;
  if (left <= 0) return;
  // A rerun that has begun may finish, since a slow machine spends the budget on starting it.
  const grace = Math.min(MAX_GRACE_MS, 2000 * process.uptime());
  const quiet = { ...env, ELELEM_RERUN: JSON.stringify({ ...request, until: began + left }) };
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
  appendFileSync(SPENT, `${now() - began}\n`);
}

/** For a runner that is slow to start, and so makes all its tries in one process. */
async function tryRepeatedly(runOnce) {
  // One repeat alone says nothing of a test that passed.
  for (let tried = 0; tried < TRIES && (tried < 2 || now() < rerun.until); tried++) await runOnce();
}

module.exports = { TRIES, chosen, launch, runAgain, selection, tryRepeatedly };
