"""`reactor demo`, the README's first command. The tutorial's test covers `--serve`."""

from reactor.demo.project import RULE
from tests.support.daemon import ROOT
from tests.support.http_server import HttpServer


def test_it_shows_a_refused_shortcut_and_a_diff_and_uses_nothing_of_the_users(daemon):
    with HttpServer() as users_server:
        settings = {
            "REACTOR_MODEL_URL": users_server.url,
            "REACTOR_NOTIFY": users_server.url.replace("http://", "json://"),
            "REACTOR_BUDGET__TOKENS_PER_DAY": "0",
        }
        done = daemon.cli("demo", env=daemon.env | settings | {"TMPDIR": str(daemon.work)})
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("This is a scripted demonstration.")
    shown = ("✓ condition", "✗ check", "edit_file cart.py", "✓ check", "+    return sum(price * quantity for")
    rest = done.stdout
    for text in shown:
        _, found, rest = rest.partition(text)
        assert found, f"{text} is missing from:\n{done.stdout}"
    assert "a/test_cart.py" not in done.stdout
    assert users_server.requests == [] and not daemon.home.exists() and not any(daemon.work.iterdir())


def test_without_a_sandbox_it_says_what_to_install(daemon):
    done = daemon.cli("demo", env=daemon.env | {"REACTOR_SANDBOX": "bubblewrap", "PATH": str(daemon.work)})
    assert done.returncode == 1 and "diff --git" not in done.stdout
    assert "no sandbox works here" in done.stderr and "install bubblewrap" in done.stderr


def test_it_writes_into_no_folder_that_is_in_use(daemon):
    (daemon.work / "ci-status.json").write_text("mine")
    done = daemon.cli("demo", "--serve", ".")
    assert done.returncode == 1 and "a new or an empty folder" in done.stderr
    assert [file.read_text() for file in daemon.work.iterdir()] == ["mine"]


def test_the_readme_and_the_tutorial_show_its_rule():
    for page in ("README.md", "docs/tutorial.md"):
        assert f"```yaml\n{RULE}```" in (ROOT / page).read_text()
