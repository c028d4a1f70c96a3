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

/** Hears of each object under `prototype` that is first given the property `name`. */
function onFirstSet(prototype, name, listener) {
  Object.defineProperty(prototype, name, {
    configurable: true,
    set(value) {
      const plain = { configurable: true, enumerable: true, writable: true };
      Object.defineProperty(this, name, { ...plain, value });
      safely(listener)(this);
    },
  });
}

/** Calls `listener` when that flag is raised. A wrapped method would show in stack traces. */
function whenTrue(object, flag, listener) {
  let current = false;
  Object.defineProperty(object, flag, {
    configurable: true,
    enumerable: true,
    get: () => current,
    set(value) {
      current = value;
      if (value) safely(listener)();
    },
  });
}

const loadListeners = new Map();

/** Hands over each CommonJS module whose path matches, before whoever required it gets it. */
function onLoad(pattern, listener) {
  if (loadListeners.set(pattern, listener).size > 1) return;
  onFirstSet(Module.prototype, "loaded", (module) => {
    for (const [wanted, each] of loadListeners) {
      if (wanted.test(module.id)) whenTrue(module, "loaded", () => each(module));
    }
  });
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
function findMainFile() {
  const given = process.argv[1] ?? "";
  const realPath = safely(fs.realpathSync);
  return given && (realPath(given) ?? realPath(`${given}.js`) ?? given);
}

const mainFile = findMainFile();

module.exports = { atExit, mainFile, onFirstSet, onLoad, safely, whenTrue, withExports };
