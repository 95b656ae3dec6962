// Turns a link from `reactor open` into a session, says how to get one and ends it.

import { brand } from "./frame.js";
import { Api } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { t } from "./lib/language.js";
import { sessionKey, signOutKey, unsentSignOuts, widgetKey } from "./lib/storage.js";
import { callout } from "./parts/basics.js";
import { code } from "./parts/code.js";

/** Resolves to true if the address held a link that did not work. */
export async function redeemLink() {
  const [, secret, destination] = location.hash.match(/^#\/sign-in\/([\w-]+)(.*)$/) ?? [];
  if (!secret) return false;
  history.replaceState(null, "", `#${destination || "/"}`);
  const granted = await new Api(() => secret).post("browser-session").catch(() => null);
  if (!granted) return true;
  // A later sign-out must leave no session of this browser behind.
  if (sessionKey.get()) queueSignOut(signOutKey.get() ?? sessionKey.get());
  keepLesserKeys(granted);
  sessionKey.set(granted.key);
  return false;
}

/** A session from release 0.1.0 has none yet. */
export async function fetchLesserKeys(api) {
  if (!signOutKey.get()) await api.get("browser-session").then(keepLesserKeys, () => {});
}

function keepLesserKeys(granted) {
  widgetKey.set(granted.widget_key);
  signOutKey.set(granted.sign_out_key);
}

/** Takes effect in this browser at once, whether or not the daemon is there. `sendSignOuts` tells the daemon. */
export function signOut() {
  if (signOutKey.get()) queueSignOut(signOutKey.get());
  for (const stored of [sessionKey, widgetKey, signOutKey]) stored.set(null);
}

const queueSignOut = (key) => unsentSignOuts.set([...(unsentSignOuts.get() ?? []), key]);

/** Resolves to whether the daemon has heard of every sign-out. */
export async function sendSignOuts() {
  for (const key of unsentSignOuts.get() ?? []) {
    if (!(await new Api(() => key).delete("browser-session").catch(() => null))) return false;
    const left = unsentSignOuts.get()?.filter((each) => each !== key);
    unsentSignOuts.set(left?.length ? left : null);
  }
  return true;
}

export function signInView({ linkRefused, signOutWaits }) {
  const run = location.hash.match(/^#\/runs\/(run-\d+)$/)?.[1];
  return h(
    "main.gate",
    brand(),
    h(
      "section.card",
      h("h1", t("Sign in")),
      linkRefused && callout("warn", "alert", t("That link is used or has expired.")),
      signOutWaits &&
        callout(
          "warn",
          "alert",
          t(
            "You are signed out here, but the daemon does not answer. Keep this page open, or open it again later: a widget on another site stays connected until the daemon is told.",
          ),
        ),
      h("p.muted", t("Run this where the daemon runs. It gives a one-time link that signs this browser in.")),
      code(run ? `reactor open ${run}` : "reactor open"),
      h("p.muted", t("This page continues by itself afterwards.")),
    ),
  );
}
