// What this browser remembers. Unlike a cookie, it is kept apart for each port and is never sent by itself.

export class StoredValue {
  #name;
  #unsaved = null;

  constructor(name) {
    this.#name = `reactor.${name}`;
  }

  // A browser may deny storage, to frames above all; the value then lasts as long as the page.
  get() {
    try {
      return this.#unsaved ?? JSON.parse(localStorage.getItem(this.#name));
    } catch {
      return null;
    }
  }

  set(value) {
    try {
      if (value === null) localStorage.removeItem(this.#name);
      else localStorage.setItem(this.#name, JSON.stringify(value));
    } catch {
      this.#unsaved = value;
    }
  }

  /** Hears of changes made by other tabs and frames. */
  watch(listener) {
    addEventListener("storage", (event) => event.key === this.#name && listener());
  }
}

export const sessionKey = new StoredValue("session");
export const widgetKey = new StoredValue("widget-key");
/** It ends the session, and can do nothing else. */
export const signOutKey = new StoredValue("sign-out-key");
/** The sign-out keys of the sessions that have ended here, while the daemon has not heard of it. */
export const unsentSignOuts = new StoredValue("unsent-sign-outs");
