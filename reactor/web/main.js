// Starts the task centre, and keeps the page that the address names drawn and up to date.

import { frame } from "./frame.js";
import { Api, DaemonUnreachable } from "./lib/api.js";
import { draw } from "./lib/dom.js";
import { t } from "./lib/language.js";
import { follow, throttled } from "./lib/live.js";
import { applyPreferences, preferences } from "./lib/preferences.js";
import { sessionKey } from "./lib/storage.js";
import { Page } from "./page.js";
import { confirmed } from "./parts/feedback.js";
import { fetchLesserKeys, redeemLink, sendSignOuts, signInView, signOut } from "./sign-in.js";

const REFRESH_MS = 15_000; // Polls that start nothing send no update, and "3 min. ago" ages.
const SIGN_OUT_RETRY_MS = 2000;

const root = document.getElementById("app");
const api = new Api(() => sessionKey.get());
const centre = {
  api,
  redraw,
  refresh,
  connection: "live",
  attention: null,
  signedIn: false,
  signOut() {
    signOut();
    return navigate();
  },
};
let page, wanted, reconnect, linkRefused, keyInUse, signOutWaits, signOutTimer;

const isUnsaved = () => page?.data?.isUnsaved?.();

function redraw() {
  applyPreferences();
  draw(root, centre.signedIn ? frame(centre, page) : signInView({ linkRefused, signOutWaits }));
  const waiting = centre.signedIn && centre.attention?.approvals.count;
  const title = root.querySelector("h1")?.textContent;
  document.title = `${waiting ? `(${waiting}) ` : ""}${title ? `${title} · ` : ""}Reactor`;
}

function setConnection(state) {
  if (state === "signed-out") centre.signedIn = false;
  centre.connection = state;
  if (page || !centre.signedIn) redraw();
}

async function load(target) {
  try {
    [centre.attention] = await Promise.all([api.get("attention"), target.load()]);
    centre.connection = "live";
  } catch (error) {
    if (error.status === 401) setConnection("signed-out");
    else if (error instanceof DaemonUnreachable) setConnection("away");
    else throw error;
  }
}

async function refresh() {
  if (!centre.signedIn || !page || document.hidden) return;
  await load(page);
  redraw();
}

async function tellOfSignOuts() {
  signOutWaits = !(await sendSignOuts());
  clearTimeout(signOutTimer);
  if (signOutWaits) signOutTimer = setTimeout(tellOfSignOuts, SIGN_OUT_RETRY_MS);
  if (!centre.signedIn) redraw();
}

/** A page with unsaved work is left only if the owner agrees. Otherwise its address comes back. */
async function keepsUnsavedPage() {
  if (!isUnsaved()) return false;
  if (location.hash === page.address) return true;
  const loss = t("Your changes to this rule are not saved.");
  if (await confirmed(t("Leave the editor?"), loss, t("Discard them"))) return false;
  history.pushState(null, "", page.address);
  return true;
}

async function navigate() {
  linkRefused = await redeemLink();
  tellOfSignOuts();
  const reconnects = !centre.signedIn || keyInUse !== sessionKey.get();
  keyInUse = sessionKey.get();
  centre.signedIn = Boolean(sessionKey.get());
  if (!centre.signedIn) {
    reconnect?.();
    return redraw();
  }
  const stays = await keepsUnsavedPage();
  const next = (wanted = stays ? page : new Page(centre, location.hash));
  await Promise.all([load(next), fetchLesserKeys(api)]);
  if (next !== wanted) return;
  const moved = page && !stays;
  page = next;
  redraw();
  if (moved) {
    scrollTo(0, 0);
    root.querySelector("h1")?.focus({ preventScroll: true });
  }
  if (!reconnect) reconnect = follow(api, { onupdate: refreshSoon, onstate: setConnection });
  else if (reconnects) reconnect();
}

const refreshSoon = throttled(refresh);

applyPreferences();
addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
sessionKey.watch(() => (centre.signedIn && sessionKey.get() ? reconnect?.() : navigate()));
for (const memory of Object.values(preferences)) memory.watch(redraw);
setInterval(refreshSoon, REFRESH_MS);
navigate();
