"""A log's writer takes its steps between the system calls of the reader. Nothing depends on timing."""

import gzip
import itertools
import json
import math
import os
import random
import time

import pytest

from sources import lines
from sources.file_watch.absences import Absences
from sources.file_watch.access import FileAccess
from sources.file_watch.pattern import GlobPattern
from sources.file_watch.tails import TailTracker
from sources.file_watch.tracker import ScanResult
from sources.file_watch.tree import FileTree

STYLES = ["compress", "delaycompress", "rename", "dateext", "copytruncate"]
FILE_CLOCKS = {
    "exact": lambda: iter(time.time, None),
    "still": lambda: itertools.repeat(1e9),
    "behind": lambda: itertools.count(1e9, 10),
}


class Writer:
    """Writes and rotates as logrotate does. Its generators yield after each change in the folder."""

    def __init__(self, folder, style, clock):
        self.log = folder / "logs" / "app.log"
        self.lines = []
        self._style = style
        self._times = FILE_CLOCKS[clock]()
        self._rotations = 0
        self._deleted, self._free = [], []
        self._trash = (folder / f"deleted-{number}" for number in itertools.count())
        self.log.parent.mkdir(parents=True)
        self._write(self.log, b"")

    def free_inodes(self):
        """The next new files get the inodes of the deleted ones, which the reader must have closed."""
        self._free += self._deleted
        self._deleted = []

    def append(self, count, text=None):
        new = [text or f"line {len(self.lines) + number}" for number in range(count)]
        self.lines += new
        self._write(self.log, "".join(f"{line}\n" for line in new).encode(), "ab")
        yield

    def rotate(self):
        self._rotations += 1
        newest = self._rotated(1)
        if self._style == "dateext":
            newest = self.log.with_name(f"app.log-{20300100 + self._rotations}")
        for number, ending in itertools.product(range(self._rotations, 0, -1), ["", ".gz"]):
            if (path := self._rotated(number, ending)).exists():
                yield path.rename(self._rotated(number + 1, ending))
        if self._style == "delaycompress" and self._rotated(2).exists():
            yield from self._pack(self._rotated(2))
        if self._style == "copytruncate":
            yield self._write(newest, self.log.read_bytes()[:9])
            yield self._write(newest, self.log.read_bytes()[9:], "ab")
        else:
            yield self.log.rename(newest)
        if self._style == "compress":
            yield from self._pack(newest)
        yield self._write(self.log, b"")
        if self._style == "dateext":
            yield from self._pack(newest, keeps_time=False)

    def _rotated(self, number, ending=""):
        return self.log.with_name(f"app.log.{number}{ending}")

    def _pack(self, path, keeps_time=True):
        archive, data = path.with_name(f"{path.name}.gz"), gzip.compress(path.read_bytes())
        yield self._write(archive, data[:-9])
        self._write(archive, data[-9:], "ab")
        if keeps_time:
            os.utime(archive, ns=(path.stat().st_mtime_ns,) * 2)
        yield
        yield self._deleted.append(path.rename(next(self._trash)))

    def _write(self, path, data, mode="wb"):
        if self._free and not path.exists():
            self._free.pop().rename(path)
        with path.open(mode) as file:
            file.write(data)
        os.utime(path, (next(self._times),) * 2)


class Reader:
    """The real tracker, without the loop around it. `between` is called before each of its system calls."""

    def __init__(self, services, monkeypatch):
        self.between = None
        self._services = services
        self._tracker = None
        for name in ("open", "scandir", "listdir", "lstat", "fstat", "pread"):
            monkeypatch.setattr(os, name, self._interrupted(getattr(os, name)))

    def begin(self, log):
        self._log, self._state, self.lines, self.losses = log, {}, [], []
        self.look(baseline=True)

    def stop(self):
        if self._tracker:
            self._tracker.close()
            self._tracker = None

    def look(self, between=None, baseline=False):
        """Returns whether the tracker asks for another look soon."""
        if self._tracker is None:
            access = FileAccess(self._log, self._services.home, None)
            tree = FileTree(self._log, GlobPattern(()), access)
            self._tracker = TailTracker(tree, access, self._services, self._state, None)
        result, self.between = ScanResult(), between
        self._tracker.look("", result, baseline=baseline)
        self.between = None
        self.lines += [reading.payload for reading in result.readings]
        self.losses += result.losses
        state = self._state | json.loads(json.dumps(result.state))
        self._state = {key: value for key, value in state.items() if value is not None}
        return result.again.get("", math.inf) < 1

    def look_without_folder(self):
        """Moves the log's folder away for a few looks. The system has announced a log that went before."""
        if self._tracker and not self._log.exists():
            self._tracker.absences.note_removed([""])
        away = self._log.parent.rename(f"{self._log.parent}.away")
        for _ in range(4):
            self.look()
        away.rename(self._log.parent)

    def finish(self):
        assert not all(self.look() for _ in range(100))
        self.stop()
        return self.lines, self.losses

    def _interrupted(self, call):
        def interrupted(*arguments, **options):
            if between := self.between:
                self.between = None
                between()
                self.between = between
            return call(*arguments, **options)

        return interrupted


@pytest.fixture
def reader(services, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_SIZE", 3)
    monkeypatch.setattr(Absences, "grace", math.inf)
    reader = Reader(services, monkeypatch)
    yield reader
    reader.stop()


def do(*steps):
    for _ in itertools.chain(*steps):
        pass


def logs(writer, *sizes, text=None):
    """The steps that write logs with these numbers of lines, and rotate each."""
    for size in sizes:
        yield from writer.append(size, text)
        yield from writer.rotate()


@pytest.mark.parametrize("pace", [1, 2, 3, 5, 8])
def test_no_log_is_skipped_while_rotations_go_on_through_a_whole_look(reader, folder, pace):
    writer = Writer(folder, "compress", "exact")
    reader.begin(writer.log)
    do(logs(writer, 1, 1, 1))
    steps, calls = logs(writer, *[1] * 8), itertools.count()
    reader.look(lambda: next(calls) % pace or next(steps, None))
    do(steps)
    assert reader.finish() == (writer.lines, [])


@pytest.mark.parametrize("style", STYLES)
def test_a_stop_while_old_logs_wait_to_be_read_loses_none(reader, folder, style):
    writer = Writer(folder, style, "exact")
    reader.begin(writer.log)
    do(logs(writer, 7, 1, 1))
    reader.look()
    reader.stop()
    do(logs(writer, 1))
    assert reader.finish() == (writer.lines, [])


@pytest.mark.parametrize("clock", FILE_CLOCKS)
@pytest.mark.parametrize("style", STYLES)
def test_an_empty_log_that_is_filled_and_rotated_during_downtime_is_read(reader, folder, style, clock):
    writer = Writer(folder, style, clock)
    do(logs(writer, 1, 1))
    reader.begin(writer.log)
    reader.stop()
    for _ in logs(writer, 1, 1, 1):
        writer.free_inodes()
    assert reader.finish() == (writer.lines[2:], [])


@pytest.mark.parametrize("style", STYLES)
def test_logs_with_the_same_text_are_all_read(reader, folder, style):
    writer = Writer(folder, style, "behind")
    reader.begin(writer.log)
    do(logs(writer, 1, 1, 1, text="backup done"))
    assert reader.finish() == (writer.lines, [])


def test_a_log_that_was_not_there_at_first_and_is_rotated_before_any_look_is_read(reader, folder):
    writer = Writer(folder, "compress", "exact")
    do(logs(writer, 1))
    writer.log.unlink()
    reader.begin(writer.log)
    do(logs(writer, 1, 1))
    assert reader.finish() == (writer.lines[1:], [])


@pytest.mark.parametrize("clock", FILE_CLOCKS)
@pytest.mark.parametrize("style", STYLES)
def test_a_folder_that_is_away_at_any_step_of_a_rotation_repeats_no_line(
    reader, folder, monkeypatch, style, clock
):
    monkeypatch.setattr(Absences, "grace", 0)
    for taken in range(12):
        writer = Writer(folder / str(taken), style, clock)
        reader.begin(writer.log)
        do(logs(writer, 1), writer.append(2))
        reader.look()
        steps = logs(writer, 1, 1)
        do(itertools.islice(steps, taken))
        reader.look_without_folder()
        do(steps)
        assert reader.finish() == (writer.lines, []), f"after {taken} steps"


def test_an_empty_log_that_is_filled_and_truncated_before_its_folder_leaves_is_read(reader, folder):
    writer = Writer(folder, "copytruncate", "behind")
    reader.begin(writer.log)
    do(logs(writer, 2), writer.append(1))
    reader.look_without_folder()
    assert reader.finish() == (writer.lines, [])


def test_logs_whose_numbers_count_up_are_read_in_order(reader, folder):
    writer = Writer(folder, "rename", "behind")
    for number in range(1, 5):
        if number == 3:
            reader.begin(writer.log)
            reader.stop()
        do(writer.append(1))
        writer.log.rename(f"{writer.log}.{number}")
        do(writer.append(0))
    assert reader.finish() == (writer.lines[2:], [])


def test_the_owner_is_told_of_an_archive_that_cannot_be_unpacked(reader, folder):
    writer = Writer(folder, "compress", "exact")
    reader.begin(writer.log)
    do(logs(writer, 1, 1, 1))
    writer.log.with_name("app.log.2.gz").write_text("damaged")
    read, [loss] = reader.finish()
    assert read == ["line 0", "line 2"]
    assert "app.log.2.gz cannot be read" in loss


@pytest.mark.parametrize("clock", FILE_CLOCKS)
@pytest.mark.parametrize("style", STYLES)
def test_in_any_order_of_steps_each_line_comes_once_and_in_order(reader, folder, monkeypatch, style, clock):
    for seed in range(6):
        chance = random.Random(f"{style} {clock} {seed}")
        monkeypatch.setattr(Absences, "grace", chance.choice([0, math.inf]))
        writer = Writer(folder / str(seed), style, clock)
        do(logs(writer, *[1] * chance.randint(0, 1)), writer.append(chance.randint(0, 1)))
        old = len(writer.lines)
        reader.begin(writer.log)
        sizes = chance.choices([0, 1, 2, 7], k=5)
        steps = itertools.chain(
            *(itertools.chain(writer.append(size // 2), logs(writer, size)) for size in sizes)
        )
        pace = chance.choice([0.02, 0.1, 0.5])

        def step_by_chance(chance=chance, pace=pace, steps=steps):
            while chance.random() < pace:
                next(steps, None)

        for _ in steps:
            if chance.random() < 0.1:
                reader.stop()
                writer.free_inodes()
            elif chance.random() < 0.4:
                reader.look(step_by_chance)
            elif chance.random() < 0.1:
                reader.look_without_folder()
        assert reader.finish() == (writer.lines[old:], []), f"seed {seed}"
