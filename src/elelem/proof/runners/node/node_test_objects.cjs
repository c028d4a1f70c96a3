// What the objects inside node:test say of a test. Node documents none of this.
const { AsyncResource } = require("node:async_hooks");
const { readFileSync } = require("node:fs");
const { fileURLToPath } = require("node:url");
const { onFirstSet, whenTrue } = require("./hooks.cjs");

/** Node keeps its class Test to itself, but that is an AsyncResource which sets this property. */
function onEachTest(listener) {
  onFirstSet(AsyncResource.prototype, "readySubtests", listener);
}

function whenFinished(test, listener) {
  whenTrue(test, "finished", listener);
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

module.exports = {
  asPath,
  declaredIn,
  kindOf,
  lineOf,
  lineage,
  linesOf,
  onEachTest,
  outcomeOf,
  whenFinished,
};
