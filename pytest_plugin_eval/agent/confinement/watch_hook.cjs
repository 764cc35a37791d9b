// Node reads this as it starts. In a hook it notes the programs and packages that are not found, and the hosts
// that are not reached, even if no error is shown. hook_watch.py sets NOTES above this comment.

const fs = require("fs");
const path = require("path");
const PROBES = ["--version", "-v", "-V", "version", "--help", "-h"];
const UNREACHED = ["ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "EHOSTUNREACH", "ETIMEDOUT", "ECONNREFUSED"];
const notFound = new Map(); // the file that asked for each package
let startedAProgram = false;

function note(kind, name, script, text = "") {
  try {
    fs.appendFileSync(NOTES, [kind, name, script, 0, text, ""].join("\0"));
  } catch {} // a process that outlived its run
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
  const isProbe = words.length === 1 && PROBES.includes(words[0]);
  const isInstalled = searchPath.split(":").some((folder) => fs.existsSync(path.resolve(folder, program)));
  if (!isProbe && !isInstalled && !program.includes("/")) note("call", program, callingFile());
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

if (process.env.CLAUDE_PROJECT_DIR) {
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

  const { errorMonitor } = require("events");
  watch(require("net").Socket.prototype, "connect", (given, socket) => {
    const { host } = given.flat()[0];
    socket.once(errorMonitor, (error) => {
      if (host && UNREACHED.includes(error.code)) note("network", host, process.argv[1] || "-e");
    });
  });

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
