"""Times each page in Chromium, with 10,000 rules and a million runs: `python -m tests.web.measure_pages`."""

import tempfile
from statistics import median

from benchmarks.stored import Stored
from reactor.home import Home
from tests.support.browser import chromium
from tests.support.daemon import Daemon, eventually

ROUNDS = 5
PAGES = {
    "/": ".chart",
    "/rules": "tbody tr",
    "/rules?search=hook-49": "tbody tr",
    "/rules/hook-7": ".findings",
    "/rules/mine/edit": ".part",
    "/runs": "tbody tr",
    "/runs?failure=repairable": "tbody tr",
    "/runs?rule=hook-0&status=succeeded": ".empty",
    "/runs/run-500001": ".timeline",
    "/approvals": ".approval",
    "/settings": ".facts",
}
DRAWN = """(selector) => new Promise(function look(done) {
    requestAnimationFrame(() => (document.querySelector(selector) ? done(performance.now()) : look(done)));
})"""


def rules():
    log = [{"kind": "log", "text": "hello"}]
    hook = {"source": {"kind": "webhook", "path": "all"}, "actions": log}
    hooks = [{"name": f"hook-{number}", **hook} for number in range(4999)]
    hooks[0]["actions"] = [{"kind": "shell", "run": "exit 1"}]
    yearly = (f"{number % 60} {number % 24} {number % 28 + 1} {number % 11 + 1} *" for number in range(5000))
    crons = [
        {"name": f"yearly-{number}", "source": {"kind": "cron", "cron": cron}, "actions": log}
        for number, cron in enumerate(yearly)
    ]
    return [*hooks, *crons, {**hook, "name": "risky", "risk": "high", "source": {"kind": "webhook"}}]


def fill(daemon):
    daemon.start(rules(), env={"REACTOR_LIMITS__HISTORY_SIZE": "4GiB"}).hook("all")
    stored = Stored(Home(daemon.home).database)
    eventually(lambda: stored.ended() == 4999, timeout=120)
    daemon.stop()
    stored.repeat_history(201)
    daemon.start().api("POST", "rules", {**rules()[1], "name": "mine"})
    for _ in range(30):
        daemon.fire("risky")


def load_time(page, url, selector):
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return page.evaluate(DRAWN, selector)


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        daemon = Daemon(folder)
        try:
            fill(daemon)
            page = browser.new_page()
            first = load_time(page, daemon.api("POST", "sign-in-links")["url"], PAGES["/"])
            print(f"signing in, with an empty cache: {first:.0f} ms")
            for route, selector in PAGES.items():
                times = [load_time(page, f"{daemon.url}/#{route}", selector) for _ in range(ROUNDS)]
                print(f"{route:40} median {median(times):4.0f} ms, most {max(times):4.0f} ms")
        finally:
            daemon.kill()


if __name__ == "__main__":
    main()
