"""Takes up edits of the served rule files."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from traceback import format_exc

import anyio
import structlog

from reactor.engine.rules.registry import RuleRegistry
from reactor.rules.from_files import ServedFiles
from reactor.rules.last_good import LastGoodRules
from reactor.rules.loading.discovery import is_candidate
from sources.watcher import Watch, Watcher, WatchTarget

log = structlog.get_logger()
_SETTLE = 0.08  # An editor may empty or move a file before it writes it.
_MAX_SETTLE = 2.0
_MIN_SWEEP_INTERVAL = 2.0
_RETRY_INTERVAL = 1.0
_SWEEP_SHARE = 0.002  # The share of one core for searches, which find the edits that no watch covers.


async def follow_files(registry: RuleRegistry, watcher: Watcher) -> None:
    saved, known = None, set[Path]()
    with watcher.watch() as watch:
        registry.closed_folders.observers.append(watch.notify)  # No watch covers a closed folder.
        while True:
            began = time.monotonic()
            try:
                await _reload(registry, watch, known)
            except Exception:
                log.error("rules.reload_failed", exception=format_exc())
            interval = min(max(_MIN_SWEEP_INTERVAL, (time.monotonic() - began) / _SWEEP_SHARE), 60)
            if (served := registry.served).is_incomplete:
                interval = _RETRY_INTERVAL
            elif served is not saved and await _save_last_good(registry.last_good, served):
                saved = served
            await _next_edit(watch, interval)


async def _save_last_good(last_good: LastGoodRules, served: ServedFiles) -> bool:
    try:
        await anyio.to_thread.run_sync(last_good.save, served.files)
    except OSError as error:
        log.warning("rules.last_good_not_saved", error=str(error))
        return False
    return True


async def _reload(registry: RuleRegistry, watch: Watch, known: set[Path]) -> None:
    """`known` collects the files that have held rules. Their folders stay watched, for their return."""
    while True:
        registry.closed_folders.reopen()
        excluded = registry.writable_folders.excluded
        served = await anyio.to_thread.run_sync(registry.read)
        if excluded is not registry.writable_folders.excluded:
            continue  # An agent may have written where the search went.
        if served is not registry.served:
            before = registry.served
            await registry.serve(served)
            if served.rules != before.rules or served.workflows != before.workflows:
                log.info("rules.reloaded", rules=len(registry.rules))
        known.update(served.rule_files(), excluded.kept)
        places = await anyio.to_thread.run_sync(_places, registry.paths, {*served.files, *known})
        if not await watch.cover(places) and excluded is registry.writable_folders.excluded:
            return


async def _next_edit(watch: Watch, timeout: float) -> None:
    with anyio.move_on_after(timeout):
        while not _concerns_rules(await watch.touched(timeout)):
            pass
    with anyio.move_on_after(_MAX_SETTLE):
        while _concerns_rules(await watch.touched(_SETTLE)):
            pass


def _concerns_rules(touched: Iterable[str]) -> bool:
    # A name without a suffix may be a folder, or a link that was swapped.
    return any(is_candidate(path.name) or not path.suffix or path.is_dir() for path in map(Path, touched))


def _places(paths: Sequence[Path], files: Iterable[Path]) -> frozenset[WatchTarget]:
    folders = {path for path in paths if path.is_dir()}
    for file in files:
        folders |= {file.parent, file.resolve().parent}
    places = set()
    for folder in folders:
        for nearest in (folder, *folder.parents):  # A missing folder will appear in the one above it.
            with suppress(OSError):
                places.add(WatchTarget(str(nearest.resolve()), nearest.stat().st_ino))
                break
    return frozenset(places)
