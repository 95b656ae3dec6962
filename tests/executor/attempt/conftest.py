import pytest

from tests.support.checkout import CheckoutRig, make_repository
from tests.support.model import ScriptedModel

APP = "".join(f"line {number}\n" for number in range(10))


@pytest.fixture
async def folder(request, tmp_path, monkeypatch):
    """A rig whose workspace is an empty folder. An indirect parameter names its sandbox."""
    monkeypatch.setenv("REACTOR_SANDBOX", kind := getattr(request, "param", "bubblewrap"))
    with ScriptedModel() as model:
        rig = CheckoutRig(tmp_path, model)
        if await rig.services.processes.sandbox_kind() is None:
            pytest.skip(f"{kind} does not work on this machine")
        yield rig
        await rig.services.close()


@pytest.fixture
def checkout(folder):
    """A rig whose workspace is a git checkout with one commit."""
    make_repository(
        folder.workspace, {"app.txt": APP, "lib/util.txt": "util\n", ".gitignore": ".env\nbuild/\ndata/\n"}
    )
    return folder
