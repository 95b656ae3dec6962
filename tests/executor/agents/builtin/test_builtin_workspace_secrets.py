import os

import pytest

from executor.workspace.secret_files import find_secrets
from tests.support.model import call

ENV = "STRIPE_KEY=sk_live_4eC39HqLyjWDarj\nPOSTGRES_PASSWORD=postgres\nSTAGE=production\n"
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"


async def test_commands_use_a_secret_file_and_the_model_never_sees_its_secrets(sandboxed):
    (sandboxed.workspace / ".env").write_text(ENV)

    read, found, used = await sandboxed.results(
        call("read_file", path=".env"),
        call("search", pattern="sk_live"),
        call(
            "run_command", command='. ./.env; echo "$STRIPE_KEY, ${#STRIPE_KEY} long, in $STAGE on postgres"'
        ),
    )

    assert read == "STRIPE_KEY=[redacted]\n[redacted]\nSTAGE=production\n"
    assert found == ".env:1:STRIPE_KEY=[redacted]"
    assert used.startswith("[redacted], 23 long, in production on postgres")
    assert "4eC39" not in sandboxed.recorded(sandboxed.model.requests)
    assert (sandboxed.workspace / ".env").read_text() == ENV
    assert sandboxed.services.environment.redact(ENV) == ENV


async def test_agent_read_grants_a_secret_file(bench):
    (bench.workspace / ".env").write_text(ENV)

    assert await bench.results(call("read_file", path=".env"), agent={"read": [".env"]}) == [ENV]


@pytest.mark.parametrize(
    ("name", "text", "secrets"),
    [
        ("api/.env.local", 'export API_TOKEN="a b#c 1!"  # ours\nPORT=8080', ["a b#c 1!"]),
        (".env", "DB=postgres://app:s3cr3t-pw@db/app\nCACHE=redis://u:redis@c", ["s3cr3t-pw", "u:redis@"]),
        (".env", "HOOK=https://chat.test/T0/a1B2c3D4e5F6g7H8i9", ["https://chat.test/T0/a1B2c3D4e5F6g7H8i9"]),
        (".env", "A_KEY=${OTHER}\nB_KEY=./keys/b.pem\nC_KEY=\nNAME=widget", []),
        (".env", "APP_SECRET=change-me\nPIN_KEY=4711", ["APP_SECRET=change-me", "PIN_KEY=4711"]),
        (".env", "MY_TOKEN=t0ken-value\r\n".encode("utf-16"), ["t0ken-value"]),
        (".npmrc", "//registry.test/:_authToken=npm-1a2b3c", ["npm-1a2b3c"]),
        (".netrc", "machine a.test login me password pa55-w0rd", ["pa55-w0rd"]),
        ("secrets.yaml", "db:\n  password: pa55-w0rd\n", ["pa55-w0rd"]),
        ("credentials.json", '{"web":{"client_id":"1","client_secret":"GOC-1a2b3c"}}', ["GOC-1a2b3c"]),
        (".git/config", "url = https://x-access-token:ghs_1a2b3c@a.test/r", ["ghs_1a2b3c"]),
        ("tls/a.pem", f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----", [KEY_LINE]),
        ("tls/b.pem", f"-----BEGIN CERTIFICATE-----\n{KEY_LINE}\n-----END CERTIFICATE-----", []),
        (".env.example", "API_TOKEN=t0ken-value", []),
        ("node_modules/a/.env", "API_TOKEN=t0ken-value", []),
    ],
)
def test_what_counts_as_a_secret(tmp_path, name, text, secrets):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    assert [secret for each in find_secrets(tmp_path).values() for secret in each] == secrets


def test_an_examples_values_pipes_and_links_to_the_outside_are_passed_over(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    for path in (folder / ".env", folder / ".env.sample"):
        path.write_text("API_TOKEN=t0ken-value")
    (tmp_path / "outside").write_text("API_TOKEN=an0ther-value")
    (folder / "a.env").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "b.env")

    assert find_secrets(folder) == {}
