// Keeps the preload in the environment on the way to a runner, and takes it out for the tests.
const path = require("node:path");
const { mainFile, safely } = require("./hooks.cjs");

const settings = require("./settings.json");
const SHIM_FOLDER = path.join(__dirname, "bin");
const PACKAGE_MANAGER = /^(npm-cli|npx-cli|yarn|yarnpkg|pnpm|corepack|lerna|nx|run-[sp])\b/;

/** A script such as `NODE_OPTIONS=--experimental-vm-modules jest` gets `bin/node` on its PATH. */
function keepThroughPackageManager() {
  if (!PACKAGE_MANAGER.test(path.basename(mainFile))) return;
  const { ChildProcess } = require("node:child_process");
  const spawn = ChildProcess.prototype.spawn;
  const addShim = safely((options) => {
    if (!options.args.some((word) => word.includes("NODE_OPTIONS"))) return;
    options.envPairs = options.envPairs.map((pair) =>
      pair.startsWith("PATH=") ? `PATH=${SHIM_FOLDER}:${pair.slice("PATH=".length)}` : pair,
    );
  });
  ChildProcess.prototype.spawn = function (options) {
    addShim(options);
    return spawn.call(this, options);
  };
}

/** After this, a runner that a test starts does not report. Returns a function that undoes it. */
function hideFromTests() {
  const { NODE_OPTIONS = "", PATH } = process.env;
  const others = NODE_OPTIONS.split(settings.option).join("").trim();
  if (others) process.env.NODE_OPTIONS = others;
  else delete process.env.NODE_OPTIONS;
  if (PATH) process.env.PATH = PATH.split(`${SHIM_FOLDER}:`).join("");
  return () => Object.assign(process.env, { NODE_OPTIONS }, PATH && { PATH });
}

module.exports = { hideFromTests, keepThroughPackageManager };
