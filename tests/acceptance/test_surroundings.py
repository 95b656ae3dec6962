"""The folder in which the daemon was started, and the certificate file that its environment names."""

import shutil

import pytest

from tests.support.http_server import HttpServer
from tests.support.registries import own_certificate

JOB = {"name": "job", "source": {"kind": "webhook"}}


def test_a_missing_certificate_file_fails_the_requests_and_not_the_daemon(daemon):
    with HttpServer() as site:
        rule = {**JOB, "actions": {"kind": "webhook", "url": site.url}}
        run = daemon.wait(daemon.start(rule, env={"SSL_CERT_FILE": "missing.pem"}).fire("job"))
    assert run["status"] == "failed" and "SSL_CERT_FILE" in run["message"]
    assert daemon.stop() == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_relative_certificate_path_serves_messages_too(daemon):
    tls, _ = own_certificate(daemon.work, "127.0.0.1")
    daemon.env = {name: value for name, value in daemon.env.items() if not name.endswith("_CA_BUNDLE")}
    with HttpServer(tls=tls) as site:
        rule = {**JOB, "actions": {"kind": "notify", "to": f"jsons://127.0.0.1:{site.port}", "text": "a"}}
        run = daemon.wait(daemon.start(rule, env={"SSL_CERT_FILE": "ca.pem"}).fire("job"))
    assert run["status"] == "succeeded", run["message"]


def test_messages_still_go_out_once_the_daemon_s_folder_is_deleted(daemon):
    with HttpServer() as site:
        daemon.start(
            {**JOB, "actions": {"kind": "notify", "to": f"json://127.0.0.1:{site.port}", "text": "a"}}
        )
        daemon.work.rmdir()
        run = daemon.wait(daemon.fire("job"))
    assert run["status"] == "succeeded", run["message"]
