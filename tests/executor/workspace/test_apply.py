"""For any tree and any change: apply gives the agent's tree, and undo the original, or nothing happens."""

import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from random import Random

import pytest

from executor.workspace import swap
from executor.workspace.files import parents_of, remove_tree, state_at
from executor.workspace.patch import patch_of
from executor.workspace.swap import ChangeConflict
from reactor_core.errors import Repairable
from tests.support.changes import Project
from tests.support.forked import as_ordinary_user, before_step, in_child
from tests.support.trees import (
    TreeEditor,
    as_git_sees,
    commit_all,
    git,
    git_state,
    is_folder,
    snapshot,
    with_open_folders,
    write_files,
)

SEEDS = range(int(os.environ.get("TREE_SEEDS", "6")))
"""For a long run, set the variable to some hundreds."""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def random_project(root, random):
    project = Project(root)
    TreeEditor(project.folder, random, project.outside).edit(8, only_adding=True)
    return project


def check_round_trip(root, seed, *, with_git):
    random = Random(seed)
    project, agents = random_project(root, random), {}
    folder, owner = project.folder, TreeEditor(project.folder, random, project.outside)
    if with_git:
        commit_all(folder)
        owner.edit(2)
    original, outside, refs = snapshot(folder), snapshot(project.outside), with_git and git_state(folder)

    def edit(copy):
        TreeEditor(copy, random, project.outside).edit(6)
        if with_git and seed % 2:
            commit_all(copy, "Work")
        agents.update(files=snapshot(copy), refs=with_git and git_state(copy))

    change = project.record(edit, edit)
    assert snapshot(folder) == original

    subprocess.run(["cp", "-a", folder, patched := root / "patched"], check=True)
    subprocess.run(["chmod", "-R", "u+w", patched], check=True)
    if change.shown_files() and (patch := patch_of(project.store.of_run("run"), change, whole=True)):
        # A patch cannot name an empty folder, so git cannot put a file in the place of nested ones.
        empty_folders = ("-mindepth", "1", "-type", "d", "-empty", "-not", "-path", "*/.git/*")
        subprocess.run(["find", patched, *empty_folders, "-delete"], check=True)
        git(patched, "apply", stdin=patch)
    assert as_git_sees(snapshot(patched)) == as_git_sees(agents["files"])

    project.apply()
    assert with_open_folders(snapshot(folder)) == with_open_folders(agents["files"])
    assert (with_git and git_state(folder)) == agents["refs"]
    project.undo()
    assert snapshot(folder) == original
    assert (with_git and git_state(folder)) == refs

    for _ in range(2):
        owner.edit(5)
        with project.copy() as copy:
            assert snapshot(copy.in_slot(folder)) == with_open_folders(snapshot(folder))
            TreeEditor(copy.in_slot(folder), random, project.outside).edit(5)
    assert snapshot(project.outside) == outside
    assert not project.leftovers()


@pytest.mark.parametrize("with_git", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_apply_and_patch_give_the_agents_tree_and_undo_gives_the_original(tmp_path, seed, with_git):
    check_round_trip(tmp_path, seed, with_git=with_git)


def test_the_same_holds_for_a_user_whom_read_only_files_and_folders_bind(project):
    project.record(commit_all)  # The other user may not be able to read the modules that this imports.

    def check(root):
        write_files((locked_out := Project(root)).folder, {"a": "a"})
        locked_out.record(lambda copy: copy.chmod(0o644))
        with locked_out.copy() as copy:
            assert snapshot(copy.in_slot(copy.folder)) == snapshot(copy.folder)
        for seed in SEEDS:
            check_round_trip(root / str(seed), 1000 + seed, with_git=seed % 4 == 1)

    as_ordinary_user(check)


def test_a_file_that_cannot_be_read_arrives_and_is_undone(project):
    project.record(commit_all)

    def edit(copy):
        write_files(copy, {"old": "changed", "new": "new"})
        for name in ("old", "new"):
            (copy / name).chmod(0)

    def check(root):
        project = Project(root)
        write_files(project.folder, {"old": "old"})
        original = snapshot(project.folder)
        project.record(edit)
        project.apply()
        assert [(project.folder / name).stat().st_size for name in ("old", "new")] == [7, 3]
        project.undo()
        assert snapshot(project.folder) == original

    as_ordinary_user(check)


def test_a_read_only_folder_stays_so_when_a_file_in_it_changes(project):
    write_files(project.folder, {"locked/a": "old"})
    (project.folder / "locked").chmod(0o555)
    project.record(lambda copy: write_files(copy, {"locked/a": "new"}))
    project.apply()
    assert snapshot(project.folder) == {"locked": (0o40555, None), "locked/a": (0o100644, b"new")}


def test_caches_of_tools_are_left_out(project):
    project.record(lambda copy: write_files(copy, {"a": "", "__pycache__/a.pyc": "", ".mypy_cache/a": ""}))
    project.apply()
    assert list(snapshot(project.folder)) == ["a"]


def test_git_takes_the_patch_of_a_link_that_is_renamed_to_make_way_for_a_folder(project):
    (project.folder / "link").symlink_to("target")

    def edit(copy):
        (copy / "link").rename(copy / "moved")
        write_files(copy, {"link/ends in a space /empty": ""})

    change = project.record(edit)
    git(project.folder, "apply", stdin=patch_of(project.store.of_run("run"), change, whole=True))
    assert sorted(as_git_sees(snapshot(project.folder))) == ["link/ends in a space /empty", "moved"]


@contextmanager
def changed_outside(project, path, how):
    """While the block runs, a file, a link out of the folder, or nothing is at the path."""
    place, aside = project.folder / path, project.root / "aside"
    modes = {each: each.stat().st_mode for each in (place.parent, place) if is_folder(each)}
    for folder in modes:
        folder.chmod(0o755)
    if existed := os.path.lexists(place):
        place.rename(aside)
    if how == "write":
        place.write_text("the owner's")
    elif how == "link":
        place.symlink_to(project.outside / "src")
    yield
    remove_tree(place)
    if existed:
        aside.rename(place)
    for folder, mode in modes.items():
        folder.chmod(mode)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
@pytest.mark.parametrize("undoing", [False, True])
def test_after_an_outside_change_at_any_path_nothing_is_written(tmp_path, seed, undoing):
    random = Random(seed)
    project = random_project(tmp_path, random)
    change = project.record(lambda copy: TreeEditor(copy, random, project.outside).edit(8))
    if undoing:
        project.apply()
    files = [file.reversed() if undoing else file for file in change.files]
    paths = {path for file in files for path in (file.path, *parents_of(file.path))}
    start, outside = snapshot(project.folder), snapshot(project.outside)
    for path in sorted(paths):
        parent = path.rpartition("/")[0]
        if parent and start.get(parent, (0, b""))[1] is not None:
            continue
        # Where the change deletes all that is there, a deletion outside agrees with it.
        needed = any(file.after and f"{file.path}/".startswith(f"{path}/") for file in files)
        for how in ["write", "link", *["delete"] * (needed and path in start)]:
            with changed_outside(project, path, how):
                edited = snapshot(project.folder)
                with pytest.raises(ChangeConflict, match="changed meanwhile"):
                    project.undo() if undoing else project.apply()
                assert (snapshot(project.folder), snapshot(project.outside)) == (edited, outside)
    assert paths
    assert not project.leftovers()


@pytest.mark.parametrize("how", ["write", "link"])
def test_an_outside_change_at_any_moment_of_an_apply_is_not_lost(tmp_path, how):
    for number in count():
        project = Project(tmp_path / str(number))
        write_files(project.folder, {"src/a": "old"})
        outside, moved = snapshot(project.outside), project.root / "moved"
        project.record(lambda copy: write_files(copy, {"src/a": "the agent's"}))

        def act(project=project, moved=moved):
            if how == "write":
                write_files(project.folder, {"src/a": "the owner's"})
                moved.touch()
            else:
                (project.folder / "src").rename(moved)
                (project.folder / "src").symlink_to(project.outside / "src")

        def apply(project=project, number=number, act=act):
            before_step(number, act)
            try:
                project.apply()
            except ChangeConflict:
                assert project.state() == "kept"

        assert in_child(apply)
        if not moved.exists():
            break
        contents = [data for _, data in snapshot(project.root).values()]
        assert how == "link" or (project.folder / "src/a").read_text() == "the owner's", number
        assert b"old" in contents
        assert snapshot(project.outside) == outside
        assert not project.leftovers()
    assert number > 10


def test_a_rename_that_changes_only_the_case_keeps_the_file_where_case_is_ignored(project, monkeypatch):
    write_files(project.folder, {"readme": "text"})
    project.record(lambda copy: (copy / "readme").rename(copy / "README"))
    monkeypatch.setattr(
        swap, "state_at", lambda root, path: state_at(root, path) or state_at(root, path.swapcase())
    )
    project.apply()
    assert list(snapshot(project.folder)) == ["README"]
    project.undo()
    assert list(snapshot(project.folder)) == ["readme"]


def test_undo_refuses_to_lose_an_edit_that_was_made_between_two_changes_of_a_run(project):
    write_files(project.folder, {"a": "first"})
    project.record(lambda copy: write_files(copy, {"a": "second"}))
    project.apply()
    write_files(project.folder, {"a": "the owner's"})
    project.record(lambda copy: write_files(copy, {"a": "the owner's, and more"}))
    project.apply()
    with pytest.raises(ChangeConflict, match="a was changed meanwhile"):
        project.undo()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    "edit",
    [lambda copy: (copy / "scan").rename(copy / "filed"), lambda copy: write_files(copy, {"scan": "new"})],
    ids=["moved", "replaced"],
)
def test_a_file_stays_while_a_program_has_it_open_for_writing(project, edit):
    write_files(project.folder, {"scan": "page 1", "log": ""})
    project.record(edit)
    scan, before = project.folder / "scan", snapshot(project.folder)
    with scan.open("a"), pytest.raises(ChangeConflict, match=rf"\(pid {os.getpid()}\) has scan open"):
        project.apply()
    assert (snapshot(project.folder), project.leftovers()) == (before, [])
    with scan.open(), (project.folder / "log").open("a"):
        project.apply()
    assert project.state() == "applied"


def test_a_file_that_the_owner_has_moved_elsewhere_does_not_come_back(project):
    write_files(project.folder, {"scan": "page 1", "junk": "junk"})
    project.record(lambda copy: (copy / "scan").rename(copy / "filed"), lambda copy: (copy / "junk").unlink())
    (project.folder / "junk").unlink()
    (project.folder / "scan").rename(project.folder / "mine")
    with pytest.raises(ChangeConflict, match=r"^scan was moved or removed"):
        project.apply()
    assert not (project.folder / "filed").exists()
    (project.folder / "mine").rename(project.folder / "filed")
    project.apply()
    assert project.state() == "applied"


def commit_an_edit(copy):
    write_files(copy, {"a": "the agent's"})
    commit_all(copy, "Work")


def test_undo_refuses_to_lose_what_only_the_index_holds(project):
    commit_all(project.folder)
    project.record(commit_an_edit)
    project.apply()
    write_files(project.folder, {"a": "staged"})
    git(project.folder, "add", "a")
    write_files(project.folder, {"a": "the agent's"})
    with pytest.raises(ChangeConflict, match="an edit of a was staged"):
        project.undo()
    assert git(project.folder, "show", ":a") == "staged"


def test_a_locked_index_leaves_files_and_refs_as_they_were(project, monkeypatch):
    monkeypatch.setattr("executor.workspace.refs._INDEX_TRIES", 2)
    commit_all(project.folder)
    project.record(commit_an_edit)
    before = git_state(project.folder)
    (lock := project.folder / ".git/index.lock").touch()
    with pytest.raises(Repairable, match=r"index\.lock"):
        project.apply()
    assert (snapshot(project.folder), git_state(project.folder), project.leftovers()) == ({}, before, [lock])
