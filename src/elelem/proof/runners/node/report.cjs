// What one process has to say, as lines of JSON. javascript.py reads them.
// Each line is written at once, so that a process that is killed leaves what it knew.
const { closeSync, openSync, readFileSync, readdirSync, writeSync } = require("node:fs");
const path = require("node:path");
const { stripVTControlCharacters } = require("node:util");
const { safely } = require("./hooks.cjs");

const settings = require("./settings.json");
const { stringify } = JSON; // taken now, like the functions above, since tests may mock them
const MAX_MESSAGE = 300;

/** Set in a process that runs some tests again: `files`, `pattern`, and what its runner needs. */
const rerun = JSON.parse(process.env.ELELEM_RERUN ?? "null");
delete process.env.ELELEM_RERUN;

const processName = `${process.hrtime.bigint()}-${process.pid}`;
let reportsMade = 0;

class Report {
  /** The reports of one `group` are those that one process will look through for reruns. */
  constructor(runner, group = processName) {
    this.path = path.join(
      settings.reports,
      `${rerun?.group ?? group}.${processName}-${reportsMade++}.jsonl`,
    );
    this.tests = [];
    this.write({ type: "begin", runner, rerun: rerun?.way ?? null });
  }

  write(record) {
    const descriptor = openSync(this.path, "a");
    writeSync(descriptor, wellFormed(`${stringify(record)}\n`));
    closeSync(descriptor);
  }

  /** `identity` is from `identifier`. */
  test(identity, outcome, { line, message } = {}) {
    const test = { ...identity, outcome, line: line ?? null, message: summary(message) };
    this.tests.push(test);
    this.write({ type: "test", test });
  }

  loadError(file, error) {
    this.write({ type: "load_error", path: file && relative(file), message: summary(error) });
  }

  end() {
    this.write({ type: "end" });
  }
}

/** The records of each report in a group. */
function recordsOf(group) {
  const names = readdirSync(settings.reports).filter((name) => name.startsWith(`${group}.`));
  return names.sort().map((name) => {
    const lines = readFileSync(path.join(settings.reports, name), "utf8").split("\n");
    return lines.map(safely((line) => JSON.parse(line))).filter(Boolean);
  });
}

/** Gives the tests of one file their ids. Ask in the order in which they were declared. */
function identifier(absolute, project = "") {
  const file = relative(absolute);
  const taken = new Set();
  const counts = new Map();
  return (names, subtests = []) => {
    const plain = (project ? `[${project}] ` : "") + [file, ...names, ...subtests].join(" > ");
    let id = plain;
    while (taken.has(id)) {
      counts.set(plain, (counts.get(plain) ?? 1) + 1);
      id = `${plain} #${counts.get(plain)}`;
    }
    taken.add(id);
    return { id, file, names, case: subtests.join(" > ") };
  };
}

function relative(file) {
  return path.relative(settings.root, file);
}

/** The start of an error, on one line, with no colours, stack or place of the project. */
function summary(error) {
  const whole = stripVTControlCharacters(String(error?.message ?? error ?? "").slice(0, 5000));
  const [words] = whole.split(/\n\s+at /);
  const line = words.split(`${settings.root}/`).join("").replace(/\s+/g, " ").trim();
  return line.length > MAX_MESSAGE ? `${line.slice(0, MAX_MESSAGE)}…` : line;
}

/** Half of a surrogate pair, which `stringify` escapes, is no text to a strict reader. */
function wellFormed(json) {
  return json.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape === "\\\\" ? escape : "\ufffd"));
}

module.exports = { Report, identifier, processName, recordsOf, rerun };
