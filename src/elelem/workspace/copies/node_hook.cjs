// Node finds a package from the real path of the file that asks for it. So a shared dependency
// would get the project's own workspace packages from the original. This sends it to the copy.
//
// elelem saves this file beside a private copy, after a line that defines `links`: for each name
// of such a package, a `node_modules` of the copy that links to it; and `shared`, the folders
// of dependencies.
const Module = require("node:module");
const { pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

// The file on whose behalf to resolve `request`, if that is not `parent` itself.
function standIn(links, shared, request, parent) {
  const name = request.split("/").slice(0, request.startsWith("@") ? 2 : 1).join("/");
  const fromShared = shared.some((folder) => parent?.startsWith(`${folder}/`));
  return fromShared && Object.hasOwn(links, name) ? `${links[name]}.js` : undefined;
}

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (request, parent, isMain, options) {
  const file = standIn(links, shared, request, parent?.filename);
  return resolveFilename.call(this, request, parent, isMain, file ? { paths: [file] } : options);
};

const importHook = `
  import { fileURLToPath, pathToFileURL } from "node:url";
  ${standIn}
  export function resolve(request, context, next) {
    const parent = context.parentURL?.startsWith("file:") ? fileURLToPath(context.parentURL) : "";
    const file = standIn(${JSON.stringify(links)}, ${JSON.stringify(shared)}, request, parent);
    return next(request, file ? { ...context, parentURL: pathToFileURL(file).href } : context);
  }`;
// Import hooks run on a thread that loads this file too, and has no port to a parent.
if (isMainThread || require("node:worker_threads").parentPort) {
  Module.register(`data:text/javascript,${encodeURIComponent(importHook)}`, pathToFileURL("/"));
}
