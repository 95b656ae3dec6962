"""A full disk loses nothing, the error says what is wrong, and a retry works once there is room."""

import asyncio
from importlib import import_module

import pytest

from reactor_core.errors import Repairable
from tests.support.bench import Bench, resumed
from tests.support.changes import Project
from tests.support.forked import in_child, mount_small_disk, nearly_full
from tests.support.model import ScriptedModel, call, each_conversation, say
from tests.support.trees import commit_all, git_state, snapshot, write_files

PAGE = 4096
DISK_SIZE = 1024 * PAGE
FULL = "since the disk is full; free some space, then retry"


@pytest.mark.parametrize("disk", ["home", "work", "."])
def test_apply_and_undo_are_all_or_nothing_with_any_amount_of_free_space(tmp_path, disk):
    def edit(copy):
        write_files(copy, {"a": "new" * PAGE, "b/c": "new"})
        commit_all(copy, "Work")

    def check():
        (tmp_path / disk).mkdir(exist_ok=True)
        mount_small_disk(tmp_path / disk, DISK_SIZE)
        project = Project(tmp_path)
        write_files(project.folder, {"a": "old" * PAGE})
        commit_all(project.folder)
        project.record(edit)

        def state():
            return snapshot(project.folder), git_state(project.folder), project.state()

        for operation, content in ((project.apply, "new"), (project.undo, "old")):
            before, errors = state(), []
            for free in range(0, DISK_SIZE, PAGE):
                with nearly_full(tmp_path / disk, free):
                    try:
                        operation()
                        break
                    except Repairable as error:
                        errors.append(str(error))
                assert (state(), project.leftovers()) == (before, []), errors[-1]
            assert errors
            assert [error for error in errors if FULL not in error] == []
            assert (project.folder / "a").read_text() == content * PAGE

    assert in_child(check)


@pytest.mark.parametrize(
    ("disk", "free", "step"),
    [
        ("home", 50, "copy the workspace"),
        ("home", 380, "keep the change"),
        ("work", 50, "apply the change"),
    ],
)
def test_a_run_fails_plainly_and_its_retry_delivers_the_work(tmp_path, disk, free, step):
    script = each_conversation(call("write_file", path="new", content="n" * 100 * PAGE), say("done"))

    async def run(bench, model):
        bench.use_model(model)
        write_files(bench.workspace, {"old": "o" * 100 * PAGE})
        before, request = snapshot(bench.workspace), bench.request(goal="Write it.")
        with nearly_full(tmp_path / disk, free * PAGE):
            failed = await bench.execute(request)
        assert failed.message == f"cannot {step}, {FULL}"
        assert snapshot(bench.workspace) == before
        retried = await bench.execute(resumed(request, failed.checkpoint))
        assert retried.ending == "succeeded", retried.message
        assert sorted(snapshot(bench.workspace)) == ["new", "old"]
        assert (bench.workspace / "new").stat().st_size == 100 * PAGE
        assert len(model.requests) == (4 if step == "keep the change" else 2)
        await bench.services.close()

    def check():
        bench = Bench(tmp_path)
        mount_small_disk(tmp_path / disk, DISK_SIZE)
        with ScriptedModel(script) as model:
            asyncio.run(run(bench, model))

    import_module("pydantic_ai.models.openai")  # Once for all the children, since it takes a second.

    assert in_child(check)
