// The daemon's event stream, and reloading at a pace that a busy daemon does not notice.

const RETRY_MS = 1500;
const SILENCE_MS = 40_000; // The daemon sends a heartbeat every 15 seconds.
const ALIVE_MS = 1500; // A window that is closed may get no chance to say so.
const MIN_PAUSE_MS = 300;
const PAUSE_PER_WORK = 8;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/**
 * Tells `onstate` "live", "away" or "signed-out". Returns a function that connects anew.
 *
 * A browser has six connections to a host for all its windows, so those with the same key share one stream.
 * The window that connected last reads it and passes on what it hears. When that one is hidden, closed or
 * silent, the visible ones connect anew. Web Locks would be simpler, but pages on plain HTTP have none.
 */
export function follow(api, { onupdate, onstate }) {
  let channel, reading, claim, watchdog, pulse;

  function hear({ state, update }) {
    if (state) onstate(state);
    if (update) onupdate(update);
  }

  function share(message) {
    channel.postMessage(message);
    hear(message);
  }

  function stopReading() {
    reading?.abort();
    reading = null;
    clearInterval(pulse);
  }

  function onmessage({ data }) {
    if (data.claim < claim && reading) return channel.postMessage({ claim });
    if (data.claim) stopReading();
    if (reading) return;
    if (data.released) return connect();
    clearTimeout(watchdog);
    watchdog = setTimeout(connect, 3 * ALIVE_MS);
    hear(data);
  }

  function disconnect() {
    if (reading) channel.postMessage({ released: true });
    stopReading();
    clearTimeout(watchdog);
    channel?.close();
  }

  function connect() {
    disconnect();
    if (document.hidden) return;
    channel = Object.assign(new BroadcastChannel(`reactor.updates ${api.key()}`), { onmessage });
    claim = Date.now() + Math.random();
    channel.postMessage({ claim });
    pulse = setInterval(() => channel.postMessage({ claim }), ALIVE_MS);
    reading = new AbortController();
    listen(api, reading.signal, share);
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", disconnect);
  connect();
  return connect;
}

async function listen(api, stop, tell) {
  while (!stop.aborted) {
    // The daemon also ends a stream at a sign-out, which only a second request can tell.
    const state = await read(api, stop, tell)
      .then(() => read(api, stop, tell))
      .then(
        () => "away",
        (error) => (error.status === 401 ? "signed-out" : "away"),
      );
    if (stop.aborted) return;
    tell({ state });
    if (state === "signed-out") return;
    await sleep(RETRY_MS);
  }
}

async function read(api, stop, tell) {
  const silence = new AbortController();
  const expect = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = expect();
  const signal = AbortSignal.any([stop, silence.signal]);
  const response = await api.open("GET", "events?brief=true", { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  tell({ state: "live" });
  for (let rest = "", chunk; !(chunk = await reader.read()).done && !stop.aborted;) {
    clearTimeout(timer);
    timer = expect();
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) tell({ update: JSON.parse(line.slice(5)) });
  }
}

/** However often the result is called, `work` runs one at a time, with a rest that grows with its cost. */
export function throttled(work) {
  let wanted = false;
  let busy = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted) {
        wanted = false;
        const started = performance.now();
        await work();
        await sleep(Math.max(MIN_PAUSE_MS, PAUSE_PER_WORK * Math.min(performance.now() - started, 500)));
      }
    } finally {
      busy = false;
    }
  };
}
