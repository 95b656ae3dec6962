"""Input that Reactor cannot read shows to the owner, and `.env` sets up the network as a service needs."""

import shutil

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.registries import own_certificate

LOG = [{"kind": "log", "text": "{{ payload }}"}]


def needs(daemon):
    return "\n".join(need["text"] for need in daemon.api("GET", "status")["needs"]["first"])


def test_a_comparison_that_keeps_failing_shows_until_it_works_or_is_edited(daemon):
    def rule(name, **condition):
        source = {"kind": "webhook", "path": "prices"}
        return {
            "name": name,
            "source": source,
            "conditions": [{"field": "price", **condition}],
            "actions": LOG,
        }

    others = [rule("drop", op="decreased"), rule("fine", op="gt", value=5000, decimal=",")]
    daemon.start([rule("dear", op="gt", value=5000), *others])
    for _ in range(3):
        assert "cannot compare" not in needs(daemon)
        daemon.hook("prices", {"price": "1.299,00 €"})
    shown = needs(daemon)
    assert shown.count("cannot compare") == 2 and "1.299,00 €" in shown and 'decimal: ","' in shown

    daemon.write([rule("dear", op="gt", value=5000, decimal=","), *others])
    eventually(lambda: needs(daemon).count("cannot compare") == 1)
    daemon.restart()
    assert "cannot compare" in needs(daemon)
    daemon.hook("prices", {"price": "1299"})
    assert "cannot compare" not in needs(daemon)


CHEAP = {"field": "$[*].price", "op": "lt", "value": 5}
PRICES = "name,price\ntea,3\n"


def rules_with_text(daemon):
    listed = daemon.api("GET", "status")["needs"]["first"]
    return sorted(need["rule"] for need in listed if need["kind"] == "plain-text")


def test_paths_into_a_poll_of_plain_text_show_until_a_reading_has_fields(daemon):
    def polls(count):
        server.wait_for(len(server.requests) + count)

    conditions = {
        "cheap": [CHEAP],
        "new": [{"field": "$", "op": "changed"}, {"field": "$[*]", "op": "added"}],
        "reads-text": [{"any": [CHEAP, {"field": "$", "op": "contains", "value": "sale"}]}],
        "waits-for-text": [{"not": [{"field": "$[0]", "op": "exists"}]}],
        "other-status": [CHEAP, {"meta": "$.status", "op": "eq", "value": 201}],
    }
    with HttpServer(Response(body="")) as server:
        source = {"kind": "http-poll", "url": server.url, "every": "100ms"}
        rules = [{"name": name, "conditions": each} for name, each in conditions.items()]
        rules.append({"name": "each", "for_each": "$[*]"})
        daemon.start([{**rule, "source": source, "actions": LOG} for rule in rules])
        for harmless in (Response(body=""), Response(503, "<p>Down</p>")):
            server.script(harmless)
            polls(2 * len(rules))
            assert not rules_with_text(daemon)

        server.script(Response(body=PRICES))
        eventually(lambda: "cheap" in rules_with_text(daemon))
        polls(2 * len(rules))
        assert rules_with_text(daemon) == ["cheap", "each", "new"]
        assert "$[*].price" in needs(daemon) and "format: csv" in needs(daemon)

        daemon.stop()
        server.script(Response(json=[]))
        daemon.start()
        eventually(lambda: not rules_with_text(daemon))


def test_a_rule_that_joins_a_slow_poll_of_plain_text_shows_before_the_next_reading(daemon):
    with HttpServer(Response(body=PRICES)) as server:
        source = {"kind": "http-poll", "url": server.url, "every": "1d"}
        first = {"name": "first", "source": source, "actions": LOG}
        daemon.start(first).wait_runs("first", 1)
        daemon.write([first, first | {"name": "second", "conditions": [CHEAP]}])
        eventually(lambda: rules_with_text(daemon) == ["second"])


def test_plain_text_shows_only_where_all_readings_should_be_alike(daemon):
    sources = {
        "command": {"kind": "command", "run": "echo '<p>Log in</p>'", "every": "1h"},
        "file": {"kind": "file-watch", "path": f"{daemon.work}/in.csv"},
        "files": {"kind": "file-watch", "path": f"{daemon.work}/*.csv"},
        "mixed-files": {"kind": "file-watch", "path": f"{daemon.work}/*.{{csv,json}}"},
        "all-files": {"kind": "file-watch", "path": f"{daemon.work}/*"},
        "log": {"kind": "file-watch", "path": f"{daemon.work}/in.csv", "tail": True},
        "hook": {"kind": "webhook"},
    }

    def rules():
        return [{"name": n, "source": s, "conditions": [CHEAP], "actions": LOG} for n, s in sources.items()]

    daemon.start(rules())
    daemon.hook("hook", PRICES)
    (daemon.work / "in.csv").write_text(PRICES)
    eventually(lambda: all(daemon.api("GET", f"rules/{name}").get("last_event") for name in sources))
    eventually(lambda: len(rules_with_text(daemon)) >= 3)
    assert rules_with_text(daemon) == ["command", "file", "files"] and "Log in" in needs(daemon)

    sources["files"]["format"] = "csv"
    daemon.write(rules())
    eventually(lambda: rules_with_text(daemon) == ["command", "file"])


def test_a_file_in_another_encoding_still_fires_and_shows_until_the_rule_names_it(daemon):
    source = {"kind": "file-watch", "path": str(daemon.work / "in.csv"), "existing": True}
    (daemon.work / "in.csv").write_bytes("Müller".encode("cp1252"))
    daemon.start({"name": "csv", "source": source, "actions": LOG}).wait_runs("csv", 1)
    assert "encoding: windows-1252" in needs(daemon)

    daemon.write({"name": "csv", "source": source | {"encoding": "windows-1252"}, "actions": LOG})
    eventually(lambda: "encoding" not in needs(daemon))
    (daemon.work / "in.csv").write_bytes("Köln".encode("cp1252"))
    assert [run["summary"] for run in daemon.wait_runs("csv", 2)] == ["M\ufffdller", "Köln"]


def test_files_that_must_be_utf8_are_named_in_one_line(daemon):
    daemon.write({"name": "a", "source": {"kind": "webhook"}, "actions": LOG})
    (daemon.work / "events.jsonl").write_bytes('"Müller"\n'.encode("cp1252"))
    backtest = daemon.cli("backtest", daemon.rules / "rules.yaml", "--events", "events.jsonl")
    daemon.home.mkdir(exist_ok=True)
    (daemon.home / ".env").write_bytes("PASSWORD=pässe".encode("cp1252"))
    for done, name in ((backtest, "events.jsonl"), (daemon.cli("serve", "--port", "0"), ".env")):
        [line] = done.stderr.splitlines()
        assert done.returncode and name in line and "UTF-8" in line


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_the_proxy_and_the_certificate_in_dot_env_serve_all_requests_and_commands(daemon):
    daemon.home.mkdir()
    tls, _ = own_certificate(daemon.work, "127.0.0.1")
    answer = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "done"}}
    completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [answer]}
    with HttpServer(Response(json=completion)) as proxy, HttpServer(tls=tls) as secure:
        (daemon.home / ".env").write_text(
            f"HTTP_PROXY={proxy.url}\nSSL_CERT_FILE=../work/ca.pem\n"
            "REACTOR_MODEL=m\nREACTOR_MODEL_URL=http://model.test/v1\n"
        )
        own = ("_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
        daemon.env = {name: value for name, value in daemon.env.items() if not name.upper().endswith(own)}
        show = {"kind": "shell", "run": 'echo "$HTTP_PROXY" && head -c 10 "$SSL_CERT_FILE"'}
        actions = [
            {"kind": "webhook", "url": f"{secure.url}/action"},
            {"kind": "notify", "to": f"jsons://127.0.0.1:{secure.port}/notice", "text": "a"},
            {"kind": "notify", "to": "json://chat.test/notice", "text": "a"},
            {"kind": "prompt", "text": "Say done."},
            show,
            {"kind": "log", "text": "{{ steps[4].output }}"},
        ]
        source = {"kind": "http-poll", "url": "http://shop.test/poll", "every": "1h"}
        [run] = daemon.start({"name": "all", "source": source, "actions": actions}).wait_runs("all", 1)
    assert (run["status"], run["summary"]) == ("succeeded", f"{proxy.url}\n-----BEGIN"), run["message"]
    assert [request.path for request in secure.requests] == ["/action", "/notice"]
    assert [request.headers["host"] for request in proxy.requests] == ["shop.test", "chat.test", "model.test"]
