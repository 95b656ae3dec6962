"""Developers' tools work inside every sandbox."""

import io
import json
import shutil
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def registry(tmp_path):
    """Serves one Python and one npm package, both named greeter."""
    folder = tmp_path / "registry"
    (folder / "simple/greeter").mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    url = f"http://127.0.0.1:{server.server_port}"
    with zipfile.ZipFile(folder / "simple/greeter/greeter-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeter.py", "print('hello')")
        wheel.writestr(
            "greeter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n"
        )
        wheel.writestr("greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("greeter-1.0.dist-info/RECORD", "")
    package = {"name": "greeter", "version": "1.0.0"}
    with tarfile.open(folder / "greeter.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(package), "index.js": "console.log('hello')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/greeter.tgz"}}}
    (folder / "greeter").write_text(json.dumps({"name": "greeter", "versions": versions}))
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield url
    server.shutdown()
    thread.join()
    server.server_close()


@needs("git")
async def test_git_commits_with_no_setup(jail):
    await jail.output("git init -q && echo 1 > file && git add . && git commit -qm first")
    await jail.output("git config user.name Me && git mv file moved && git commit -qm second")
    assert await jail.output("git log --format='%an %s'") == "Me second\nReactor first"


@needs("uv")
async def test_uv_installs_a_package(jail, registry):
    jail.allow(network=True)
    await jail.output(["uv", "venv", "--no-config", "--offline", "--python", sys.executable])
    await jail.output(
        ["uv", "pip", "install", "--no-config", "--default-index", f"{registry}/simple", "greeter"]
    )
    assert await jail.output([".venv/bin/python", "-m", "greeter"]) == "hello"


@needs("npm")
async def test_npm_installs_a_package(jail, registry, workspace):
    jail.allow(network=True)
    (workspace / "package.json").write_text("{}")
    await jail.output(f"npm install --no-audit --no-fund --no-update-notifier --registry {registry} greeter")
    assert await jail.output(["node", "-e", "require('greeter')"]) == "hello"
