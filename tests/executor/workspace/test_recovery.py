"""A process is killed before each step of an apply, an undo and a rollback. The next one mends it."""

import subprocess
from itertools import count

import pytest

from executor.workspace.files import remove_tree
from executor.workspace.transaction import recover
from reactor_core.errors import Repairable
from tests.support.changes import Project
from tests.support.forked import as_ordinary_user, killed_at
from tests.support.trees import commit_all, git, git_state, snapshot, write_files


def with_every_kind_of_file(root):
    project = Project(root)
    write_files(project.folder, {"locked/edited": "old", "to-link/a": "old", "to-folder": "old"})
    for name in ("locked", "to-link"):
        (project.folder / name).chmod(0o555)

    def edit(copy):
        remove_tree(copy / "to-link")
        (copy / "to-link").symlink_to(project.outside)
        (copy / "to-folder").unlink()
        write_files(copy, {"locked/edited": "new", "to-folder/a": "new"})

    project.record(edit)
    return project


def with_a_commit(root, *, staged):
    project = Project(root)
    write_files(project.folder, {"a": "old"})
    commit_all(project.folder)
    write_files(project.folder, {"a": "staged", "b": "staged"})
    git(project.folder, "add", *staged)

    def edit(copy):
        write_files(copy, {"a": "new"})
        git(copy, "commit", "-qm", "Work", "a")
        git(copy, "tag", "v1")

    project.record(edit)
    return project


def state_of(project):
    refs = git_state(project.folder) if (project.folder / ".git").exists() else None
    return snapshot(project.folder), refs, project.state(), snapshot(project.outside)


class Backup:
    """The workspace and the stored changes at one moment."""

    def __init__(self, project):
        self._folders = {
            project.folder: project.root / "work.bak",
            project.store.folder: project.root / "changes.bak",
        }
        for folder, backup in self._folders.items():
            self._copy(folder, backup)

    def restore(self):
        for folder, backup in self._folders.items():
            self._copy(backup, folder)

    def _copy(self, source, target):
        remove_tree(target)
        subprocess.run(["cp", "-a", source, target], check=True)


def check(project, *, undoing):
    if undoing:
        project.apply()
    operation = project.undo if undoing else project.apply
    backup, before = Backup(project), state_of(project)
    operation()
    after, rolled_back = state_of(project), []
    backup.restore()
    for number in count():
        killed = killed_at(number, operation)
        recover(project.store)
        found = state_of(project)
        assert found in (before, after), f"killed at step {number}"
        assert not project.leftovers()
        if not killed:
            assert found == after != before
            break
        if found == before:
            rolled_back.append(number)
        else:
            backup.restore()
    assert len(rolled_back) > 10
    backup.restore()
    check_every_step_of_rollback(project, operation, rolled_back[-1])


def check_every_step_of_rollback(project, operation, last_step):
    before = state_of(project)
    for number in count():
        assert killed_at(last_step, operation)
        killed = killed_at(number, lambda: recover(project.store))
        recover(project.store)
        assert state_of(project) == before, f"killed at step {number}"
        assert not project.leftovers()
        if not killed:
            assert number > 5
            return


@pytest.mark.parametrize("undoing", [False, True])
def test_files_end_wholly_before_or_wholly_after(tmp_path, undoing):
    with_every_kind_of_file(tmp_path)  # The other user may not be able to read the modules that this imports.
    as_ordinary_user(lambda root: check(with_every_kind_of_file(root), undoing=undoing))


@pytest.mark.parametrize("undoing", [False, True])
@pytest.mark.slow
def test_refs_and_index_agree_with_the_files(tmp_path, undoing):
    check(with_a_commit(tmp_path, staged=["b"] if undoing else ["a", "b"]), undoing=undoing)


@pytest.fixture
def interrupted(tmp_path):
    """A project whose apply was killed when the new file was in place, but not yet on record."""
    project = Project(tmp_path)
    write_files(project.folder, {"a": "old"})
    project.record(lambda copy: write_files(copy, {"a": "new"}))
    for number in count():
        assert killed_at(number, project.apply)
        if snapshot(project.folder).get("a") == (0o100644, b"new"):
            break
        recover(project.store)
    return project


def test_a_file_that_was_edited_before_the_restart_stays_and_so_does_its_original(interrupted):
    write_files(interrupted.folder, {"a": "the owner's"})
    recover(interrupted.store)
    assert (interrupted.folder / "a").read_text() == "the owner's"
    assert [file.read_text() for file in interrupted.folder.glob("reactor-saved-*/a")] == ["old"]
    assert not interrupted.leftovers()


def test_a_folder_that_is_away_at_the_restart_is_mended_when_it_is_back(interrupted):
    away = interrupted.folder.rename(interrupted.root / "away")
    interrupted.store.of_run("other").save()
    recover(interrupted.store)
    interrupted.store.prune(before=float("inf"), max_size=0, keep=lambda _: False)
    assert (interrupted.store.has("run"), interrupted.store.has("other")) == (True, False)
    away.rename(interrupted.folder)
    interrupted.apply()
    interrupted.undo()
    assert snapshot(interrupted.folder) == {"a": (0o100644, b"old")}


def test_a_damaged_journal_stops_no_start_and_is_named(interrupted):
    (entry,) = interrupted.store.journal.glob("*.json")
    entry.write_text("{")
    recover(interrupted.store)
    with pytest.raises(Repairable, match=f"{entry} is damaged"):
        interrupted.apply()
