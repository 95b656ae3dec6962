"""The command: runs the chosen workloads one after another, and prints the report."""

import argparse
import json
import resource
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

import platformdirs
import uvloop

from benchmarks.bench import ROOT, Bench, Invalid, Skipped
from benchmarks.peers.install import install_peers
from benchmarks.report import Report
from benchmarks.workloads import GROUPS, WITH_PEERS, WORKLOADS


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<16}{workload.__doc__}" for name, workload in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Measures Reactor beside its peers on loopback, and prints Markdown. Needs Linux.",
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    names = [*WORKLOADS, *GROUPS]
    add(
        "--only", nargs="+", choices=names, metavar="NAME", help=f"workloads, or a group: {', '.join(GROUPS)}"
    )
    add("--no-peers", action="store_true", help="install and run no peer")
    add("--quick", action="store_true", help="one short round at reduced sizes")
    add("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    add("--profile", action="store_true", help="record the daemon with py-spy, into the cache folder")
    cache = platformdirs.user_cache_path("reactor-benchmarks")
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="for peers and scratch (%(default)s)")
    deliveries = ROOT.parent / "shared" / "data" / "github-webhooks"
    add("--deliveries", type=Path, default=deliveries, metavar="FOLDER", help="GitHub payloads, as *.json")
    return parser.parse_args()


def run(bench: Bench, names: list[str]) -> Report:
    report = Report(bench.quick)
    if bench.peers and WITH_PEERS.intersection(names):
        report.versions |= uvloop.run(install_peers(bench.cache))
    for name in names:
        print(f"{name} ...", file=sys.stderr)
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=bench.scratch) as scratch:
            try:
                report.results += uvloop.run(WORKLOADS[name](replace(bench, scratch=Path(scratch))))
            except Skipped as why:
                report.skipped[name] = str(why)
            except Exception as error:
                traceback.print_exc()
                report.failures[name] = repr(error)
        print(f"  took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return report


def main() -> int:
    arguments = parse_arguments()
    # So that the servers are stopped when this process is.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (most_files, most_files)
    )  # The sink takes thousands of callers.
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        scratch=cache,  # The system's temporary folder may be in memory, where a commit costs nothing.
        cache=cache,
        quick=arguments.quick,
        peers=not arguments.no_peers,
        profiles=Path(tempfile.mkdtemp(prefix="profiles-", dir=cache)) if arguments.profile else None,
        deliveries=arguments.deliveries,
    )
    chosen = (name for word in arguments.only or GROUPS for name in GROUPS.get(word, [word]))
    try:
        report = run(bench, list(dict.fromkeys(chosen)))
    except Invalid as error:
        sys.exit(f"{error}\n(--no-peers measures Reactor alone)")
    print(report.as_markdown())
    if arguments.json:
        arguments.json.write_text(json.dumps(report.as_json(), indent=1))
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
