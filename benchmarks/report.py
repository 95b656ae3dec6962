"""The results as Markdown and as JSON."""

import os
import platform
import re
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.results import (
    ADDED_TO_SYNC,
    AT_ONCE,
    LONGEST_STALL,
    Comparison,
    Feature,
    Interface,
    OnSlowDisk,
    Result,
    Scaling,
    Unit,
)
from reactor import __version__


def hardware() -> str:
    found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {found[1] if found else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} {platform.release()}"
    )


def own_versions() -> dict[str, str]:
    return {"Reactor": __version__, "Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}


@dataclass
class Report:
    quick: bool
    hardware: str = field(default_factory=hardware)
    versions: dict[str, str] = field(default_factory=own_versions)
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        def worked_out(result: Result) -> dict[str, object]:
            names = ("ratio", "growth", "stall", "met")
            return asdict(result) | {name: getattr(result, name) for name in names if hasattr(result, name)}

        return asdict(self) | {"results": list(map(worked_out, self.results))}

    def as_markdown(self) -> str:
        method = "One short round at reduced sizes" if self.quick else "Medians of three"
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        parts = [f"{method}, over loopback, with the load on the same {self.hardware}.\n{versions}."]
        if compared := [each for each in self.results if isinstance(each, Comparison)]:
            head = ["work", "Reactor", "against", "its figure", "ratio", "target", "result"]
            parts += ["## Side by side", "A ratio above 1 is in Reactor's favour."]
            parts.append(_table(head, map(_comparison_cells, compared)))
        if scaled := [each for each in self.results if isinstance(each, Scaling)]:
            head = [
                "work",
                "at one size",
                "at ten times that",
                "cost grew",
                "longest stall",
                "target",
                "result",
            ]
            legend = (
                "A stall is the slowest answer to `/healthz` during the work. A row is missed if that passes "
                f"{LONGEST_STALL:g} ms, or if it misses its target; without one, if cost grows more "
                "than half again as fast as the work."
            )
            parts += ["## Wide inputs", legend, _table(head, map(_scaling_cells, scaled))]
        if features := [each for each in self.results if isinstance(each, Feature)]:
            head = ["feature", "sizes", *Interface, "longest stall", "result"]
            legend = (
                f"Milliseconds, at each of the two sizes. The limit is {AT_ONCE} ms, except where the work "
                "itself grows with the size. A command's time includes its own start."
            )
            parts += ["## Through each interface", legend, _table(head, map(_feature_cells, features))]
        if slowed := [each for each in self.results if isinstance(each, OnSlowDisk)]:
            head = ["work", "on this disk", f"with {ADDED_TO_SYNC} ms more for each sync", "syncs for each"]
            parts += ["## On a slow disk", _table(head, map(_slow_disk_cells, slowed))]
        parts += [f"**{name} gave no figure:** {why}" for name, why in (self.failures | self.skipped).items()]
        return "\n\n".join(parts)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _amount(value: float | None, unit: Unit) -> str:
    gap = "" if unit in (Unit.RATE, Unit.CORE) else " "
    return "" if value is None else f"{_number(value)}{gap}{unit}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{_number(ratio)}x"


def _limit(limit: float | None, unit: Unit) -> str:
    return "" if limit is None else f"{'at least' if unit is Unit.RATE else 'under'} {_amount(limit, unit)}"


def _comparison_cells(row: Comparison) -> list[str]:
    return [
        row.work,
        _amount(median(row.ours), row.unit),
        row.other,
        _amount(median(row.theirs) if row.theirs else None, row.unit),
        _times(row.ratio),
        _times(row.least_ratio) or _limit(row.limit, row.unit),
        {True: "met", False: "**missed**", None: ""}[row.met],
    ]


def _scaling_cells(row: Scaling) -> list[str]:
    figures = [f"{trial.size}: {_amount(median(trial.values), row.unit)}" for trial in row.trials]
    return [
        row.work,
        *(*figures, "")[:2],
        _times(row.growth) + (f" for {row.fair_growth:g}x the work" if row.fair_growth > 1 else ""),
        _amount(row.stall, Unit.MILLISECONDS) + (" (allowed)" if row.may_stall else ""),
        _limit(row.limit, row.unit),
        _verdict(row.misses),
    ]


def _feature_cells(row: Feature) -> list[str]:
    small, large = (trial.size for trial in row.by_interface[Interface.HTTP].trials)
    figures = {
        interface: " / ".join(_number(median(trial.values)) for trial in scaling.trials)
        for interface, scaling in row.by_interface.items()
    }
    return [
        row.work,
        f"{small.split()[0]} / {large}",
        *(figures.get(interface, "") for interface in Interface),
        _amount(row.stall, Unit.MILLISECONDS),
        _verdict(row.misses),
    ]


def _verdict(misses: Sequence[str]) -> str:
    return f"**missed** ({', '.join(misses)})" if misses else "met"


def _slow_disk_cells(row: OnSlowDisk) -> list[str]:
    figures = (_amount(median(values), row.unit) for values in (row.plain, row.slow))
    return [row.work, *figures, _number(median(row.syncs))]
