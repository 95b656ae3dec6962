"""`reactor connect dsh` and the user's patch file."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor.dsh.patch_file import with_entry, without_entry
from reactor.dsh.setup import PLUGIN, connect, disconnect
from reactor.home import Home
from reactor_core.errors import InvalidInput
from tests.support.dsh import DSH, needs_dsh

MINE = "{id: tool-web, disabled: true}"
FILES = {
    "block": f"# mine\n- {MINE}\n- id: tool-todo\n  disabled: !!js '1 > 0'  # why\n",
    "indented": f"---\n  - {MINE}",
    "windows": f"\ufeff- {MINE}\r\n",
    "flow": f"[ {MINE} ]\n",
    "json": json.dumps([{"id": "tool-web", "disabled": True}], indent=2),
    "empty list": "# Your patch layer\n[]\n",
}


@pytest.fixture
def patch(tmp_path):
    (tmp_path / "dsh").mkdir()
    return tmp_path / "dsh" / "cordis.patch.yml"


@needs_dsh
@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_dsh_reads_the_plugin_beside_the_users_patches_and_removal_restores_each_byte(tmp_path, patch, text):
    def composed():
        env = {"DSH_HOME": str(patch.parent), "HOME": str(tmp_path), "DSH_TELEMETRY_DISABLED": "1"}
        dumped = subprocess.check_output([DSH, "--profile", "sdk", "--dump-config"], env=env, text=True)
        return {entry["id"]: entry for entry in yaml.load(dumped, yaml.BaseLoader)}

    home = Home(tmp_path / "it's a #家: home")
    patch.write_bytes(text.encode())
    connect(home, patch, ())
    once = patch.read_bytes()
    connect(home, patch, ())

    assert patch.read_bytes() == once
    entries = composed()
    assert entries["reactor"]["config"]["home"] == str(home.path)
    assert ("disabled" in entries["tool-web"]) == ("tool-web" in text)
    assert disconnect(home, patch)
    assert patch.read_bytes() == text.encode()


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.dictionaries(st.text(), st.text(), max_size=2), max_size=3),
    st.sampled_from([True, False, None]),
)
def test_the_users_patches_mean_the_same_with_the_plugin(patches, flow):
    text = yaml.safe_dump(patches, default_flow_style=flow)

    changed = with_entry(text, {"name": "plugin.mjs"})

    assert yaml.safe_load(changed) == [{"insert": [{"id": "reactor", "name": "plugin.mjs"}]}, *patches]
    assert without_entry(changed) == text


@pytest.mark.parametrize("content", [b"- [", b"id: x", b"- insert: [{id: reactor}]", b"&all []", b"\xff\xfe"])
def test_a_file_that_cannot_be_added_to_is_named_and_left_alone(tmp_path, patch, content):
    patch.write_bytes(content)

    with pytest.raises(InvalidInput, match=r"cordis\.patch\.yml is left as it was"):
        connect(Home(tmp_path / "home"), patch, ())

    assert patch.read_bytes() == content


def test_a_linked_file_stays_linked_and_private(tmp_path, patch):
    (real := tmp_path / "dotfiles.yml").write_text("[]\n")
    real.chmod(0o600)
    patch.symlink_to(real)

    connect(Home(tmp_path / "home"), patch, ())

    assert patch.is_symlink()
    assert str(PLUGIN) in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600


def test_the_command_sets_up_a_new_dsh_home_without_a_token_and_undoes_it(daemon):
    patch = daemon.folder / "new" / "cordis.patch.yml"
    daemon.env["DSH_HOME"] = str(patch.parent)

    done = daemon.cli("connect", "dsh")

    assert done.returncode == 0, done.stderr
    assert str(patch) in done.stdout
    assert daemon.token("agent") not in patch.read_text()
    assert '"*" is not an origin' in daemon.cli("connect", "dsh", "--origin", "*").stderr
    assert json.loads(daemon.cli("connect", "dsh", "--remove", "--json").stdout)["removed"] is True
    assert list(patch.parent.iterdir()) == []
    assert json.loads(daemon.cli("connect", "dsh", "--remove", "--json").stdout)["removed"] is False
