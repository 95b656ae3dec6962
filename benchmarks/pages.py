"""How long each page of the task centre takes to draw in Chromium, with 10,000 rules and a million runs.

Run it with `uv run --group bench`.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path
from statistics import median

from playwright.async_api import Page, async_playwright

from benchmarks.bench import Bench
from benchmarks.children import LOOPBACK, program
from benchmarks.daemon import LOG, Daemon, Rule, hook_rule, start

_ROUNDS = 5
_APPROVALS = 30
_COPIES = 201
_ROOM = {"REACTOR_LIMITS__HISTORY_SIZE": "4GiB"}  # A million runs do not fit in the default.
_FLAGS = ("--disable-gpu", "--disable-background-networking", "--disable-component-update")
# Each page, and the element that shows when it is drawn.
_PAGES = {
    "/": ".chart",
    "/rules": "tbody tr",
    "/rules?search=hook-49": "tbody tr",
    "/rules/hook-7": ".findings",
    "/rules/mine/edit": ".part",
    "/runs": "tbody tr",
    "/runs?failure=repairable": "tbody tr",
    "/runs?rule=hook-0&status=succeeded": ".empty",
    "/runs/run-5001": ".timeline",
    "/approvals": ".approval",
    "/settings": ".facts",
}
_WHEN_DRAWN = """(selector) => new Promise(function look(done) {
    requestAnimationFrame(() => (document.querySelector(selector) ? done(performance.now()) : look(done)));
})"""


def _hooks(count: int) -> list[Rule]:
    failing = hook_rule("hook-0", actions=[{"kind": "shell", "run": "exit 1"}])
    return [failing, *(hook_rule(f"hook-{number}") for number in range(1, count))]


def _yearly(number: int) -> Rule:
    cron = f"{number % 60} {number % 24} {number % 28 + 1} {number % 11 + 1} *"
    return {"name": f"yearly-{number}", "source": {"kind": "cron", "cron": cron}, "actions": LOG}


async def _milliseconds(page: Page, url: str, selector: str) -> float:
    await page.goto("about:blank")
    await page.goto(url, wait_until="commit")
    return float(await page.evaluate(_WHEN_DRAWN, selector))


async def _time_pages(daemon: Daemon, chromium: str) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        page, link = await browser.new_page(), await daemon.api("sign-in-links", "POST")
        first = await _milliseconds(page, link["url"], _PAGES["/"])
        print(f"signing in, with an empty cache: {first:.0f} ms")
        for route, selector in _PAGES.items():
            url = f"http://{LOOPBACK}:{daemon.port}/#{route}"
            times = [await _milliseconds(page, url, selector) for _ in range(_ROUNDS)]
            print(f"{route:40} median {median(times):4.0f} ms, most {max(times):4.0f} ms")
        await browser.close()


async def measure(scratch: Path, count: int) -> None:
    chromium, bench = program("chromium", "apt install chromium"), Bench(scratch, scratch, scratch)
    folder, hooks = bench.folder(), _hooks(count // 2)
    rules = [*hooks, *map(_yearly, range(count // 2))]
    async with start(bench, rules, folder, env=_ROOM) as daemon:
        await daemon.seconds_to_finish([daemon.post(b"{}")], len(hooks))
    daemon.stored.repeat_history(_COPIES)
    async with start(bench, rules, folder, env=_ROOM) as daemon:
        await daemon.fetch("/api/rules", "POST", hook_rule("mine", risk="high"))
        for _ in range(_APPROVALS):
            await daemon.api("rules/mine/run", "POST")
        await _time_pages(daemon, chromium)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", type=int, default=10_000, help="100 or more; each brings 100 runs")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), parser.parse_args().rules))


if __name__ == "__main__":
    main()
