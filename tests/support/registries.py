"""A package index, an npm registry and a git repository with one small package each, for `HttpServer`."""

import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import zipfile
from pathlib import Path

from tests.support.http_server import Response

WHEEL = "tiny-1.0-py3-none-any.whl"


def own_certificate(folder, address):
    """A server's TLS settings, and the file of the authority that has signed its certificate."""
    # Through a proxy, npm checks an address's certificate against the name localhost.
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for options in (
        "-keyout ca.key -out ca.pem -subj /CN=authority -addext keyUsage=keyCertSign",
        "-keyout key -out cert -subj /CN=server -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName=IP:{address},DNS:localhost -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    return context, folder / "ca.pem"


def registries(folder, url):
    """A reply for `HttpServer`. It serves /simple/ for uv, /npm/ for npm, and /repo.git for git."""
    tarball = _tarball()
    dist = {"tarball": f"{url}/npm/tiny.tgz", "shasum": hashlib.sha1(tarball).hexdigest()}
    versions = {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": dist}}
    replies = {
        "/simple/tiny/": Response(
            body=f'<a href="/{WHEEL}">{WHEEL}</a>', headers={"content-type": "text/html"}
        ),
        f"/{WHEEL}": Response(body=_wheel()),
        "/npm/tiny": Response(json={"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}),
        "/npm/tiny.tgz": Response(body=tarball),
    }
    _make_repository(folder)
    for path in filter(Path.is_file, (folder / "repo/.git").rglob("*")):
        replies[f"/repo.git/{path.relative_to(folder / 'repo/.git')}"] = Response(body=path.read_bytes())
    return lambda request: replies.get(request.path.partition("?")[0], Response(404))


def _wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as wheel:
        wheel.writestr("tiny.py", "from the index")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    return data.getvalue()


def _tarball():
    data = io.BytesIO()
    files = {
        "package.json": json.dumps({"name": "tiny", "version": "1.0.0"}),
        "index.js": "from the registry",
    }
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def _make_repository(folder):
    script = """
    git init -q repo && cd repo && printf 'from the repository' > README && git add README
    git -c user.name=Test -c user.email=test@localhost commit -qm First && git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
