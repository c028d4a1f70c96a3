// Ways into a program that was not written to be watched.
const fs = require("node:fs");
const Module = require("node:module");

/** `action` as a function that cannot throw: a fault of ours must never fail the user's check. */
function safely(action) {
  return function (...args) {
    try {
      return action.apply(this, args);
    } catch {
      return undefined;
    }
  };
}

const replacers = [];

/** Has `require(name)` give what `replace(exports, name, askingFile)` returns, if anything. */
function onRequire(replace) {
  if (replacers.push(safely(replace)) > 1) return;
  const load = Module._load;
  Module._load = function (name, parent) {
    let exports = load.apply(this, arguments);
    for (const each of replacers) exports = each(exports, name, parent?.filename ?? "") ?? exports;
    return exports;
  };
}

/** A module's exports with some replaced. Compiled modules do not allow assigning to theirs. */
function withExports(exports, replaced) {
  const descriptors = Object.getOwnPropertyDescriptors;
  return Object.defineProperties({}, { ...descriptors(exports), ...descriptors(replaced) });
}

/** Runs before the program's own listeners, any of which may end the process. */
function atExit(action) {
  process.prependListener("exit", safely(action));
}

/** The real path of the program's main file, or "" if it has none. */
const mainFile = safely(() => fs.realpathSync(process.argv[1]))() ?? "";

module.exports = { atExit, mainFile, onRequire, safely, withExports };
