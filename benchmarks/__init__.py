"""Reactor beside its peers, and on wide inputs. Run `python -m benchmarks --help`."""
