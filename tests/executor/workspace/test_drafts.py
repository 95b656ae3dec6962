"""A draft of a large copy lists only the folders that were written in, and still finds every write."""

import os
import sys
from random import Random

import pytest

from executor.workspace import folder_watch, scanner
from executor.workspace.listing import Listing
from executor.workspace.secret_files import find_secrets
from tests.support.changes import Project
from tests.support.trees import TreeEditor, snapshot, write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("executor.workspace.copy.LARGE_TREE", 0)
    return Project(tmp_path)


@pytest.fixture
def listed(monkeypatch):
    """The names of the folders that are read."""
    names, read_folder = [], scanner.read_folder

    def counted(prefix, folder, skip):
        names.append(os.path.basename(folder))  # noqa: PTH119
        return read_folder(prefix, folder, skip)

    monkeypatch.setattr(scanner, "read_folder", counted)
    return names


def listing_of(copy):
    return Listing.scan(copy.prefix, copy.roots, copy.skip, expected=0, max_files=1000)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREE_SEEDS", "4"))))
def test_each_draft_finds_what_a_listing_of_the_whole_copy_finds(project, seed):
    random, outside = Random(seed), snapshot(project.outside)
    TreeEditor(project.folder, random, project.outside).edit(8, only_adding=True)
    with project.copy() as copy:
        copy.start_watching()
        first = last = listing_of(copy)
        for _ in range(6):
            TreeEditor(copy.in_slot(project.folder), random, project.outside).edit(random.randrange(6))
            now = listing_of(copy)
            assert copy.written_for_draft() == now.differences(last)
            copy.wait_for_clock()
            last = now
        assert copy.written() == last.differences(first)
    assert snapshot(project.outside) == outside


def test_only_folders_that_were_written_in_are_read_and_the_change_does_not_rely_on_that(project, listed):
    write_files(project.folder, {"a/file": "", "b/file": ""})
    with project.copy() as copy:
        root = copy.in_slot(project.folder)
        copy.start_watching()
        listed.clear()
        assert (copy.written_for_draft(), listed) == (set(), [])
        write_files(root, {"a/new/file": ""})
        (link := project.root / "link").hardlink_to(root / "b/file")
        link.write_text("unseen")
        assert len(copy.written_for_draft()) == 2
        assert listed == ["a", "new"]
        assert sorted(map(copy.relative, copy.written())) == ["a/new", "a/new/file", "b/file"]


def test_a_draft_is_whole_also_if_the_system_has_too_few_watches(project, monkeypatch):
    (limit := project.root / "limit").write_text("8")
    monkeypatch.setattr(folder_watch, "_USER_LIMIT", limit)
    with project.copy() as copy:
        copy.start_watching()
        for name, paths in {"a/b/one": 3, "a/b/two": 1}.items():
            write_files(copy.in_slot(project.folder), {name: ""})
            assert len(copy.written_for_draft()) == paths


def test_the_listing_of_a_copy_gives_the_same_secrets_as_a_search(project):
    names = (
        ".env",
        "a/b/Prod.ENV",
        "a/my-service_account.json",
        "id_rsa",
        "vendor/.env",
        "a.keys",
        "c.pem/d",
    )
    write_files(project.folder, {name: f"API_TOKEN=t0ken-value-{n}" for n, name in enumerate(names)})
    with project.copy() as copy:
        found = find_secrets(copy.in_slot(project.folder), copy.files_named)
    assert (found, len(found)) == (find_secrets(project.folder), 4)
