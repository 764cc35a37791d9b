// Node reads this as it starts. In a hook it notes the programs and packages that are not found, and records
// requests, even if no error is shown. hook_watch.py sets PLACE and IN_SANDBOX above this comment.

const fs = require("fs");
const path = require("path");
const PROBES = ["--version", "-v", "-V", "version", "--help", "-h"];
const NOTES = path.join(PLACE, "notes");
const notFound = new Map(); // the file that asked for each package
const awaited = new Set(); // URLs
let startedAProgram = false;

function append(file, text) {
  try {
    fs.appendFileSync(file, text);
  } catch {} // a process that outlived its run
}

function note(kind, name, script, text = "") {
  append(NOTES, [kind, name, script, 0, text, ""].join("\0"));
}

// In the form that hook_requests.py reads.
function record(url, outcome) {
  if (outcome === "begun") awaited.add(url);
  else awaited.delete(url);
  append(path.join(PLACE, "requests"), `${process.pid}\t${process.argv[1] || "-e"}\t${url}\t${outcome}\n`);
}

function callingFile() {
  const files = String(new Error().stack).match(/(?<=[( ]|file:\/\/)\/[^\n()]+?(?=:\d+:\d+\)?$)/gm) || [];
  return files.find((file) => file !== __filename) || "";
}

function seeCall(program, words, searchPath) {
  startedAProgram = true;
  if (program === "/bin/sh" && words[0] === "-c") {
    note("shell", searchPath, callingFile(), words[1]);
    return;
  }
  if (program === "which" && words.length === 1) [program, words] = [words[0], ["--version"]];
  const isProbe = words.length === 1 && PROBES.includes(words[0]);
  const isInstalled = searchPath.split(":").some((folder) => fs.existsSync(path.resolve(folder, program)));
  if (!isInstalled && !program.includes("/")) note(isProbe ? "lookup" : "call", program, callingFile());
}

function seeArguments(name, [program, ...rest]) {
  const words = rest.find(Array.isArray) || [];
  const options = rest.find((each) => each && typeof each === "object" && !Array.isArray(each)) || {};
  const searchPath = (options.env || process.env).PATH || "/usr/bin:/bin";
  if (name === "execSync" || options.shell) seeCall("/bin/sh", ["-c", [program, ...words].join(" ")], searchPath);
  else seeCall(program, words, searchPath);
}

function watch(holder, name, see) {
  holder[name] = new Proxy(holder[name], {
    apply(original, self, given) {
      try {
        see(given, self);
      } catch {} // Node itself reports arguments that are wrong
      return Reflect.apply(original, self, given);
    },
  });
}

function watchRequests() {
  const { errorMonitor } = require("events");
  const { Server, Socket } = require("net");
  watch(Socket.prototype, "connect", (given, socket) => {
    const [first, second] = given.flat();
    const { host = "localhost", port } = typeof first === "object" ? first : { port: first };
    const name = typeof second === "string" ? second : host;
    if (!Number(port) || first.path) return;
    const url = `tcp://${name.includes(":") ? `[${name}]` : name}:${port}`;
    let outcome = "";
    record(url, "begun");
    socket.once(socket.encrypted ? "secureConnect" : "connect", () => record(url, (outcome = "done")));
    socket.once(errorMonitor, () => outcome || record(url, "failed"));
  });
  watch(Server.prototype, "listen", (given, server) => {
    server.once("listening", () => record(`//localhost:${(server.address() || {}).port}`, "serves"));
  });

  const channels = require("diagnostics_channel");
  const subscribe = (name, see) => channels.subscribe && channels.subscribe(name, see);
  const urlOfFetch = (request) => `${request.origin}${request.path.split("?")[0]}`;
  subscribe("undici:request:create", ({ request }) => record(urlOfFetch(request), "begun"));
  subscribe("undici:request:headers", ({ request, response }) => record(urlOfFetch(request), response.statusCode));
  subscribe("undici:request:error", ({ request }) => record(urlOfFetch(request), "failed"));

  const urlOf = (request) => {
    const target = request.path.split("?")[0]; // a proxy is given the whole URL
    return target.startsWith("http") ? target : `//${request.getHeader("host") || request.host}${target}`;
  };
  subscribe("http.client.request.start", ({ request }) => request.res || record(urlOf(request), "begun"));
  subscribe("http.client.response.finish", ({ request, response }) => {
    record(urlOf(request), response.statusCode);
    response.once("close", () => {
      if (response.readableFlowing && !response.complete) record(urlOf(request), "failed");
    });
  });
  process.on("exit", () => awaited.forEach((url) => record(url, "failed")));
}

// Where there is no `registerHooks`, this runs in another thread. So it uses nothing from this file.
function noteImport(append, notes, error, name, { parentURL }) {
  if (error.code === "ERR_MODULE_NOT_FOUND" && !/^[./]|:/.test(name) && /^file:/.test(parentURL)) {
    try {
      append(notes, ["require", name, decodeURIComponent(new URL(parentURL).pathname), 0, "", ""].join("\0"));
    } catch {}
  }
  throw error;
}

// Watching `import()` slows Node's start, so it is done only if the command names a file that has one.
function watchImports() {
  const hasImport = (file) => fs.statSync(file).isFile() && /\bimport\s*\(/.test(fs.readFileSync(file, "latin1"));
  const files = process.argv.slice(1).filter((file, index) => index === 0 || /\.[cm]?[jt]s$/.test(file));
  const modules = require("module");
  try {
    if (!files.some(hasImport)) return;
    if (modules.registerHooks) {
      modules.registerHooks({
        resolve(name, context, next) {
          try {
            return next(name, context);
          } catch (error) {
            return noteImport(append, NOTES, error, name, context);
          }
        },
      });
    } else if (require("worker_threads").isMainThread) {
      const code = `import { appendFileSync } from "fs"; ${noteImport}
        export const resolve = async (name, context, next) => {
          try { return await next(name, context); }
          catch (error) { noteImport(appendFileSync, ${JSON.stringify(NOTES)}, error, name, context); }
        };`;
      modules.register(`data:text/javascript,${encodeURIComponent(code)}`);
    }
  } catch {} // an argument that is no file
}

if (IN_SANDBOX) {
  watchRequests();
} else if (process.env.CLAUDE_PROJECT_DIR) {
  const children = require("child_process");
  for (const name of ["execSync", "execFileSync", "spawnSync"]) {
    watch(children, name, (given) => seeArguments(name, given));
  }
  // Every other way to start a program ends here.
  watch(children.ChildProcess.prototype, "spawn", ([{ file, args, envPairs }]) => {
    seeCall(file, args.slice(1), envPairs.find((pair) => pair.startsWith("PATH=")).slice("PATH=".length));
  });

  const { prototype: modules } = require("module");
  modules.require = new Proxy(modules.require, {
    apply(original, module, [name]) {
      try {
        return Reflect.apply(original, module, [name]);
      } catch (error) {
        const isPackage = error && error.code === "MODULE_NOT_FOUND" && !/^[./]/.test(name);
        if (isPackage && error.message.includes(`'${name}'`)) notFound.set(name, module && module.filename);
        throw error;
      }
    },
  });
  process.on("exit", () => notFound.forEach((file, name) => note("require", name, file)));
  watch(process, "dlopen", ([, file]) => note("compiled", path.basename(file, ".node"), process.argv[1], file));

  watchImports();
  watchRequests();

  process.on("uncaughtExceptionMonitor", (error) => {
    notFound.clear();
    const missing = /^Cannot find (?:module|package) '(.+?)'/.exec(error && error.message);
    if (missing) note("module", missing[1], process.argv[1] || "-e", `Error: ${error.message}`);
  });

  const [, main, ...words] = process.argv;
  if (/\/npx(-cli\.js)?$/.test(main) && !PROBES.includes(words[words.length - 1])) {
    process.on("exit", (code) => {
      if (code && !startedAProgram) note("npx", words.find((word) => !word.startsWith("-")) || "", "");
    });
  }
}
