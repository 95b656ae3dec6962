// Calls to the daemon.

import { t } from "./language.js";

export class Refused extends Error {
  constructor(status, reply) {
    super(reply.error ?? t("The daemon failed; its log says why."));
    this.status = status;
  }
}

export class DaemonUnreachable extends Error {}

/** A tag for paths: path`rules/${name}` keeps any name within its segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function query(values) {
  const text = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export class Api {
  /** `key` gives the bearer token at the time of each call. */
  constructor(key) {
    this.key = key;
  }

  get = (target, values = {}) => this.#json("GET", target + query(values));
  post = (target, body) => this.#json("POST", target, body);
  delete = (target) => this.#json("DELETE", target);

  async open(method, target, { body, signal } = {}) {
    const headers = { authorization: `Bearer ${this.key()}`, "content-type": "application/json" };
    const options = { method, headers, body, signal, cache: "no-store", credentials: "same-origin" };
    const response = await fetch(`/api/${target}`, options).catch(away);
    if (!response.ok) throw new Refused(response.status, await response.json().catch(() => ({})));
    return response;
  }

  async #json(method, target, body) {
    const response = await this.open(method, target, { body: body && JSON.stringify(body) });
    return JSON.parse(await response.text().catch(away), exactly);
  }
}

function away() {
  throw new DaemonUnreachable(t("The daemon does not answer."));
}

// An id of 19 digits must not be shown rounded to someone who approves it.
function exactly(_key, value, { source } = {}) {
  return source && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;
}
