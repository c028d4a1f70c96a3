// Every Node program in a check loads this first, by way of NODE_OPTIONS. It does nothing until
// a test runner begins its tests. Each file in this folder must leave the program's output and
// exit status as they are, whatever goes wrong, so this one has only syntax that any Node reads.
try {
  var pytestTest = process.env.PYTEST_CURRENT_TEST;
  var startedByPytest = pytestTest && pytestTest !== require("./settings.json").outerPytestTest;
  var isSupported = parseInt(process.versions.node, 10) >= 16 && !process.versions.bun;
  if (isSupported && !startedByPytest && require("worker_threads").isMainThread) {
    require("./environment.cjs").keepThroughPackageManager();
    require("./node_test.cjs").install();
    require("./jest.cjs").install();
    require("./mocha.cjs").install();
    require("./vitest.cjs").install();
  }
} catch (error) {
  // The check is then judged by its exit status.
}
