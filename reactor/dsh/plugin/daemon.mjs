// Finds the daemon through its home, and calls it with the agent's token.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";

// Not promisify, which gives only the output in the DSH that pip installs before 0.2.
const run = (program, words) =>
  new Promise((resolve, reject) => {
    execFile(program, words, (error, stdout, stderr) => {
      if (error) reject(Object.assign(error, { stderr }));
      else resolve(stdout);
    });
  });

export class Daemon {
  /** Null while no daemon is known to run. */
  url = null;
  #addressFile = null;
  #home;
  #python;

  constructor({ home, python }) {
    this.#home = home;
    this.#python = python;
  }

  canReadHome() {
    return existsSync(join(this.#home, "agent.token"));
  }

  /** Only with `start` is a daemon started: one that the owner has stopped stays so until somebody asks for it. */
  async call(path, { body, headers, signal, start = false }) {
    const url = (await this.#locate(start)) + path;
    const token = (await readFile(join(this.#home, "agent.token"), "utf8")).trim();
    const method = body === undefined ? "GET" : "POST";
    let response, reply;
    try {
      // Not fetch, which DSH may send through a proxy.
      const options = { method, signal, agent: false, headers: { ...headers, authorization: `Bearer ${token}` } };
      response = await new Promise((resolve, reject) => {
        request(url, options, resolve).on("error", reject).end(JSON.stringify(body));
      });
      reply = await json(response);
    } catch (error) {
      if (!signal?.aborted) this.url = this.#addressFile = null;
      throw new Error(`Reactor's daemon did not answer (${error.message}); look at the result before you try again`);
    }
    if (response.statusCode !== 200) throw new Error(reply.error ?? "Reactor's daemon is stopping");
    return reply;
  }

  // Python can test the home's lock, so the token never goes to whatever took over a dead daemon's port.
  async #locate(start) {
    const addressFile = await readFile(join(this.#home, "daemon.json"), "utf8").catch(() => "");
    if (addressFile !== this.#addressFile || (start && !this.url)) {
      const words = ["-P", "-m", "reactor.dsh.locate", this.#home, ...(start ? ["--start"] : [])];
      const found = await run(this.#python, words).catch((error) => {
        [this.url, this.#addressFile] = [null, addressFile];
        throw new Error(error.stderr?.trim() || `${error.message}; run \`reactor connect dsh\` again`);
      });
      [this.url, this.#addressFile] = [found.trim(), addressFile];
    }
    if (!this.url) throw new Error("Reactor's daemon is not running");
    return this.url;
  }
}
