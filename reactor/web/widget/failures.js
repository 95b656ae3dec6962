// The failed runs that the owner has not seen. They are read from the daemon, so none depends on the stream.

import { StoredValue } from "../lib/storage.js";

const endOf = (run) => Date.parse(run.finished_at);

export class Failures {
  /** When the last failure that the owner has seen ended, by the daemon's clock. */
  seenUntil = new StoredValue("widget-failures-seen");
  #runs = null;

  get unseen() {
    return (this.#runs ?? []).filter((run) => endOf(run) > this.seenUntil.get());
  }

  /** Takes the newest failed runs, and returns those that have failed since the last call. */
  update(runs) {
    const before = this.#runs;
    this.#runs = runs;
    if (this.seenUntil.get() === null) this.markSeen();
    const isNew = (run) =>
      !before.some(({ id, finished_at: end }) => id === run.id && end === run.finished_at);
    return before ? this.unseen.filter(isNew) : [];
  }

  markSeen() {
    this.seenUntil.set(Math.max(this.seenUntil.get() ?? 0, ...this.#runs.map(endOf)));
  }
}
