"""A large tree, which other processes list, gives the same listing as a small one."""

import os
import random

import pytest

from executor.workspace.listing import LARGE_TREE, Listing

FILES = 3000


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    chance, folders = random.Random(1), [tmp_path_factory.mktemp("tree")]
    for number in range(FILES):
        path = chance.choice(folders) / str(number)
        if number % 10:
            path.write_bytes(b"x")
        else:
            path.mkdir()
            folders.append(path)
    return folders[0]


def scan(tree, expected, max_files=FILES):
    return Listing.scan("", [str(tree)], frozenset(), expected=expected, max_files=max_files)


def test_two_processes_list_each_file_once(tree):
    shared, alone = scan(tree, LARGE_TREE), scan(tree, 0)
    assert shared.folders == alone.folders
    assert shared.folders.keys() == {folder for folder, _, _ in os.walk(tree)}
    assert (shared.count, shared.size) == (alone.count, alone.size) == (FILES, FILES * 9 // 10)


@pytest.mark.parametrize("limit", [10, FILES - 1])
def test_a_listing_that_stops_early_counts_more_than_its_limit(tree, limit):
    assert scan(tree, LARGE_TREE, limit).count > limit
