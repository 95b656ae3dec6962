// Turns a link from `reactor open` into a session, and says how to get one.

import { brand } from "./frame.js";
import { Api } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { t } from "./lib/language.js";
import { sessionKey, widgetKey } from "./lib/storage.js";
import { callout } from "./parts/basics.js";
import { code } from "./parts/code.js";

/** Resolves to true if the address held a link that did not work. */
export async function redeemLink() {
  const [, secret, destination] = location.hash.match(/^#\/sign-in\/([\w-]+)(.*)$/) ?? [];
  if (!secret) return false;
  history.replaceState(null, "", `#${destination || "/"}`);
  const granted = await new Api(() => secret).post("browser-session").catch(() => null);
  if (!granted) return true;
  const earlier = sessionKey.get();
  sessionKey.set(granted.key);
  widgetKey.set(granted.widget_key);
  // Signing out must leave no session of this browser behind.
  if (earlier) await new Api(() => earlier).delete("browser-session").catch(() => null);
  return false;
}

export async function signOut(api) {
  await api.delete("browser-session");
  sessionKey.set(null);
  widgetKey.set(null);
  location.reload();
}

export function signInView(linkRefused) {
  const run = location.hash.match(/^#\/runs\/(run-\d+)$/)?.[1];
  return h(
    "main.gate",
    brand(),
    h(
      "section.card",
      h("h1", t("Sign in")),
      linkRefused && callout("warn", "alert", t("That link is used or has expired.")),
      h("p.muted", t("Run this where the daemon runs. It gives a one-time link that signs this browser in.")),
      code(run ? `reactor open ${run}` : "reactor open"),
      h("p.muted", t("This page carries on by itself afterwards.")),
    ),
  );
}
