// Runs at the start of a Node program that an agent has started, and asks Proctor before anything leaves it.
"use strict";
const childProcess = require("child_process");
const http2 = require("http2");
const net = require("net");
const path = require("path");

const [, port, token, proof, mode, caller] = /^(\d+)-(\w+)-(\w+)-(\w+) ([^]*)/.exec(process.env.PROCTOR_WATCHER) || [];
const LONGEST = 1 << 18;
const TIMEOUT = 30000;
const [WAITING, UNANSWERED, ALLOWED, REFUSED] = [0, 1, 2, 3];
const heads = new WeakMap(); // By connection, a request whose body is still to come.

// Node cannot wait for a socket, but it can for a worker thread.
const RELAY = `require("worker_threads").parentPort.on("message", ({ question, answer }) => {
  const socket = require("net").connect(${port}, "127.0.0.1");
  let received = "";
  socket.write("${token}");
  socket.on("data", (data) => {
    received += data;
    if (received === "${proof}") socket.write(question);
    else socket.destroy();
  });
  socket.on("error", () => {});
  socket.on("close", () => {
    Atomics.store(answer, 0, { "${proof}y": ${ALLOWED}, "${proof}n": ${REFUSED} }[received] || ${UNANSWERED});
    Atomics.notify(answer, 0);
  });
});`;
let relay;

function ask(fields) {
  if (!relay) {
    relay = new (require("worker_threads").Worker)(RELAY, { eval: true, env: {}, execArgv: [] });
    relay.unref();
  }
  const isReplay = mode === "replay";
  const answer = new Int32Array(new SharedArrayBuffer(4));
  relay.postMessage({ question: JSON.stringify({ caller, is_replay: isReplay, ...fields }) + "\n", answer });
  Atomics.wait(answer, 0, WAITING, TIMEOUT);
  if (answer[0] === REFUSED || (answer[0] !== ALLOWED && isReplay)) {
    throw new Error("Proctor is replaying, and cannot replay this.");
  }
}

function watch(owner, name, onCall) {
  const original = owner[name];
  owner[name] = function (...args) {
    onCall.apply(this, args);
    return original.apply(this, args);
  };
}

function onWrite(data, encoding) {
  if (this._isStdio || !(typeof data === "string" || data instanceof Uint8Array)) return;
  const head = heads.get(this) || "";
  const read = (length) => Buffer.from(data.slice(0, length), Buffer.isEncoding(encoding) ? encoding : "utf8").toString("latin1");
  if (!head && !/^(POST|PUT) |^GET [^]*upgrade: websocket/i.test(read(4096))) return;
  const request = head + read(LONGEST);
  // A body in chunks begins with the size of the first, which may be written by itself.
  const awaitsBody = /^P[^]*?\r\n\r\n(\w+(\r\n)?)?$/.test(request) && !/^content-length: 0\r/im.test(request);
  heads.set(this, awaitsBody ? request : "");
  try {
    if (!awaitsBody) ask({ request });
  } catch (error) {
    this.destroy(error); // Clients expect a connection to fail, and not a write to throw.
  }
}

function onProgram(words, { env = process.env, cwd } = {}) {
  const isWatched = ["PYTHONPATH", "NODE_OPTIONS"].every((name) => (env[name] || "").includes(__dirname));
  const folder = path.resolve(String(cwd || ""));
  const variables = Object.fromEntries(Object.entries(env).map(([name, value]) => [name, String(value)]));
  ask({ words: words.map(String), variables, folder, can_watch: isWatched && "PROCTOR_WATCHER" in env });
}

function onSpawn({ file, args = [], envPairs = [], cwd }) {
  const env = Object.fromEntries(envPairs.map((pair) => pair.split(/=(.*)/s, 2)));
  onProgram([file, ...args.slice(1)], { env, cwd });
}

function onSpawnSync(file, ...rest) {
  const words = [file, ...(rest.find(Array.isArray) || [])];
  const options = rest.find((each) => each && !Array.isArray(each)) || {};
  onProgram(options.shell ? ["sh", "-c", words.join(" ")] : words, options);
}

if (token) {
  watch(net.Socket.prototype, "write", onWrite);
  watch(http2, "connect", () => ask({ library: "HTTP/2" }));
  watch(childProcess.ChildProcess.prototype, "spawn", onSpawn);
  watch(childProcess, "spawnSync", onSpawnSync);
  watch(childProcess, "execFileSync", onSpawnSync);
  watch(childProcess, "execSync", (line, options) => onProgram(["sh", "-c", line], options || {}));
}
