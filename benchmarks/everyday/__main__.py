"""Takes the daemon through random everyday trouble, and checks that nothing is lost or done twice.

python -m benchmarks.everyday [--steps 10000] [--seed 1] [--without STEP ...]
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Invalid
from benchmarks.everyday.driver import drive
from benchmarks.everyday.steps import STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", nargs="+", default=(), choices=STEPS, help="kinds of step to leave out")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="everyday-")).resolve()
    try:
        counts = asyncio.run(drive(folder, given.steps, given.seed, given.without))
    except Invalid as fault:
        sys.exit(f"{fault}\nThe daemon's home, rules and last log are kept in {folder}")
    shutil.rmtree(folder)
    print(f"{given.steps:,} steps, seed {given.seed}: every promise held")
    for name, number in counts.most_common():
        print(f"{number:>8,} {name.replace('_', ' ')}")


if __name__ == "__main__":
    main()
