"""Runs a Python module with `time.time` starting at a given moment, and going on from there.

Usage: python shifted_clock.py SECONDS_SINCE_1970 python -m MODULE [ARGUMENT ...]
"""

import runpy
import sys
import time

if __name__ == "__main__":
    _, start, _, _, *sys.argv = sys.argv
    real_time, real_time_ns = time.time, time.time_ns
    shift = float(start) - real_time()
    time.time = lambda: real_time() + shift
    time.time_ns = lambda: real_time_ns() + int(shift * 1e9)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
