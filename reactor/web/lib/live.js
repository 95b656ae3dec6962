// The daemon's event stream, and reloading at a pace that a busy daemon does not notice.

const RETRY_MS = 1500;
const SILENCE_MS = 40_000; // The daemon sends a heartbeat every 15 seconds.
const MIN_PAUSE_MS = 300;
const PAUSE_PER_WORK = 8;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Tells `onstate` "live", "away" or "signed-out". Returns a function that connects anew. */
export function follow(api, { onupdate, onstate }) {
  let current;

  async function listen(stop) {
    while (!stop.aborted) {
      const state = await read(stop).then(
        () => "away",
        (error) => (error.status === 401 ? "signed-out" : "away"),
      );
      if (stop.aborted) return;
      onstate(state);
      if (state === "signed-out") return;
      await sleep(RETRY_MS);
    }
  }

  async function read(stop) {
    const silence = new AbortController();
    const expect = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let timer = expect();
    const signal = AbortSignal.any([stop, silence.signal]);
    const response = await api.open("GET", "events?brief=true", { signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    onstate("live");
    for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = expect();
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) onupdate(JSON.parse(line.slice(5)));
    }
  }

  // A browser has six connections to a host for all its tabs, so a hidden tab gives its own back.
  function connect() {
    current?.abort();
    current = new AbortController();
    if (!document.hidden) listen(current.signal);
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return connect;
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
