"""Kills the daemon at every step of runs that apply, undo and publish a change, and checks how each ends.

python -m benchmarks.change_crashes [--only SCENARIO] [--every 1]
"""

import argparse
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path


def main() -> int:
    # The suite runs a sample of the same trials. Its code has no types, so it is not imported by name.
    crashes = import_module("tests.support.change_crashes")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=crashes.SCENARIOS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="kill only at every Nth step")
    given, failures = parser.parse_args(), 0
    for scenario in [given.only] if given.only else crashes.SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch, crashes.crash_trials(Path(scratch)) as trials:
            trials.run(scenario)  # Later runs find its copy and its mirror, and so take other steps.
            kills = 0
            for number in range(0, len(trials.run(scenario)), given.every):
                try:
                    kills += len(trials.run(scenario, kill_at=number)) > number
                except AssertionError as error:
                    traceback.print_exception(error, limit=-1)
                    failures += 1
        print(f"{scenario}: {kills} kills survived", flush=True)
    print(f"{failures} broken promises" if failures else "every promise held")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
