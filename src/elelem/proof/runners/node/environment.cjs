// Keeps the preload in the environment on the way to a runner, and takes it out for the tests.
const path = require("node:path");
const { mainFile, safely } = require("./hooks.cjs");

const settings = require("./settings.json");
const SHIM_FOLDER = path.join(__dirname, "bin");
const PACKAGE_MANAGER = /^(npm-cli|npx-cli|yarn|yarnpkg|pnpm|corepack|lerna|nx|run-[sp])\b/;

function keepThroughPackageManager() {
  if (!PACKAGE_MANAGER.test(path.basename(mainFile))) return;
  const { ChildProcess } = require("node:child_process");
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    safely(adjustForScript)(options);
    return spawn.call(this, options);
  };
}

function adjustForScript(options) {
  const script = options.args.join(" ");
  const change = (name, how) => {
    options.envPairs = options.envPairs.map((pair) =>
      pair.startsWith(`${name}=`) ? `${name}=${how(pair.slice(name.length + 1))}` : pair,
    );
  };
  if (new RegExp(settings.permissionOption).test(script)) {
    change("NODE_OPTIONS", withoutPreload);
    change("PATH", withoutShim);
  } else if (script.includes("NODE_OPTIONS")) {
    // As in `NODE_OPTIONS=--experimental-vm-modules jest`.
    change("PATH", (folders) => `${SHIM_FOLDER}:${folders}`);
  }
}

function withoutPreload(options) {
  return options.split(settings.option).join("").trim();
}

function withoutShim(folders) {
  return folders.split(`${SHIM_FOLDER}:`).join("");
}

/** After this, a runner that a test starts does not report. Returns a function that undoes it. */
function hideFromTests() {
  const { NODE_OPTIONS = "", PATH } = process.env;
  const others = withoutPreload(NODE_OPTIONS);
  if (others) process.env.NODE_OPTIONS = others;
  else delete process.env.NODE_OPTIONS;
  if (PATH) process.env.PATH = withoutShim(PATH);
  return () => Object.assign(process.env, { NODE_OPTIONS }, PATH && { PATH });
}

module.exports = { hideFromTests, keepThroughPackageManager };
