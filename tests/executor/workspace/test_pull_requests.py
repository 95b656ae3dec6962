"""Pull requests, against a real Gitea and against stand-ins for GitHub and GitLab."""

import json
import traceback
from dataclasses import replace

import pytest

from executor.workspace.pull_requests import Forge, PullRequest, find_forge, open_pull_request, opening
from reactor_core.errors import InvalidInput, Repairable, Transient
from reactor_core.http import HttpClient
from reactor_core.limits import Limits
from tests.support.forges import FakeGitHub, FakeGitLab
from tests.support.gitea import Gitea
from tests.support.http_server import HttpServer, Response

PAGE_SIZE = 2
CUT_MARK = "…\n\n[The rest was cut, because the text is too long.]"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(opening, "_RETRY_DELAYS", (0, 0))


@pytest.fixture
async def http():
    client = HttpClient(Limits())
    yield client
    await client.close()


class Scene:
    """One repository on one forge."""

    def __init__(self, http, server, repo, forge, read_only_token):
        self.http, self.server, self.repo, self.forge = http, server, repo, forge
        self.read_only_token = read_only_token

    def pushed(self, head, **fields):
        return wanted_for(head, commit=self.repo.push(head), **fields)

    async def open(self, wanted, *, token=None, **forge):
        token = self.server.token if token is None else token
        return await open_pull_request(self.http, replace(self.forge, **forge), token, wanted)

    def pulls(self, head):
        return [pull for pull in self.repo.pull_requests() if pull.head == head and not pull.from_fork]


def wanted_for(head, **fields):
    usual = {"base": "main", "commit": "0" * 40, "title": "Fix it", "body": "It is fixed.", "draft": False}
    return PullRequest(head=head, **usual | fields)


def scene_on(http, server):
    repo = server.create_repo("widget", owner="acme/tools" if server.kind == "gitlab" else "acme")
    forge = find_forge(f"{server.url}/{repo.project}.git", server.kind, None)
    return Scene(http, server, repo, forge, server.read_only_token)


@pytest.fixture(params=[FakeGitHub, FakeGitLab])
def scene(request, http):
    with request.param(page_size=PAGE_SIZE) as server:
        yield scene_on(http, server)


@pytest.fixture
def github(http):
    with FakeGitHub(page_size=PAGE_SIZE) as server:
        yield scene_on(http, server)


@pytest.fixture
def gitlab(http):
    with FakeGitLab() as server:
        yield scene_on(http, server)


class MeanwhileClient:
    """Lets someone else act just before the first POST."""

    def __init__(self, http, action):
        self._http, self._actions = http, [action]

    async def request(self, method, url, **options):
        if method == "POST" and self._actions:
            self._actions.pop()()
        return await self._http.request(method, url, **options)


async def opens_one_however_often_it_is_asked(scene):
    wanted = scene.pushed("once", title="Réparer\n 修复", body="One\n\nTwo ✓")
    url = await scene.open(wanted)
    assert await scene.open(wanted) == url
    assert await scene.open(scene.pushed("once")) == url
    [pull] = scene.pulls("once")
    assert (pull.url, pull.base, pull.state, pull.draft) == (url, "main", "open", False)
    assert (pull.title, pull.body) == ("Réparer 修复", "One\n\nTwo ✓")


async def a_closed_one_counts_only_for_its_own_commit(scene):
    first = scene.pushed("closed")
    url = await scene.open(first)
    scene.repo.close_pull_request(url)
    assert await scene.open(first) == url
    newer = await scene.open(scene.pushed("closed"))
    assert [(pull.url, pull.state) for pull in scene.pulls("closed")] == [(url, "closed"), (newer, "open")]
    assert await scene.open(first) == newer


async def a_merged_one_counts_after_its_branch_is_gone(scene):
    wanted = scene.pushed("merged")
    url = await scene.open(wanted)
    scene.repo.merge_pull_request(url)
    scene.repo.delete_branch("merged")
    assert await scene.open(wanted) == url
    assert [pull.state for pull in scene.pulls("merged")] == ["merged"]


async def those_of_forks_and_for_other_bases_do_not_count_or_hide_it(scene):
    wanted = scene.pushed("shared")
    scene.repo.push("stable")
    others = [
        scene.repo.add_pull_request("shared", from_fork=True),
        scene.repo.add_pull_request("shared", "stable"),
    ]
    url = await scene.open(wanted)
    assert url not in others
    for _ in range(PAGE_SIZE):
        scene.repo.add_pull_request("shared", from_fork=True)
    assert await scene.open(wanted) == url
    assert [pull.base for pull in scene.pulls("shared")] == ["stable", "main"]


async def takes_the_one_that_wins_a_race(scene):
    wanted = scene.pushed("race")
    http = MeanwhileClient(scene.http, lambda: scene.repo.add_pull_request("race"))
    url = await open_pull_request(http, scene.forge, scene.server.token, wanted)
    assert [(pull.url, pull.title) for pull in scene.pulls("race")] == [(url, "Other")]


async def branch_names_may_hold_special_characters(scene):
    head, base = "fix/#1+50%25&größe/修复", "release/1.0#ü%2F"
    scene.repo.push(base)
    wanted = scene.pushed(head, base=base)
    url = await scene.open(wanted)
    scene.repo.close_pull_request(url)
    assert await scene.open(wanted) == url
    assert [(pull.url, pull.base) for pull in scene.pulls(head)] == [(url, base)]
    with pytest.raises(Transient, match="does not see"):
        await scene.open(wanted_for("never/pushed", base=base))


async def a_long_draft_is_cut_with_a_mark(scene):
    await scene.open(scene.pushed("long", title="长" * 300, body="长" * 400_000, draft=True))
    [pull] = scene.pulls("long")
    assert pull.draft
    assert pull.title.endswith("长…")
    assert pull.body.endswith(f"长{CUT_MARK}")
    assert len(pull.title) == {"github": 256, "gitlab": 255, "gitea": 129}[scene.forge.kind]
    if scene.forge.kind == "github":
        assert len(pull.body) == 65_536
    else:
        assert 890_000 < len(pull.body.encode()) <= 1_000_000


async def text_that_no_forge_can_store_is_mended(scene):
    await scene.open(scene.pushed("odd", title=" \n", body="a\0b\udc80c"))
    assert [(pull.title, pull.body) for pull in scene.pulls("odd")] == [("odd", "a\ufffdb\ufffdc")]


async def mistakes_name_their_fix(scene):
    wanted = scene.pushed("mistakes")
    for fields, options, message in [
        ({}, {"token": "not-a-real-token"}, "401.*expired.*publish.pull_request.token"),
        ({}, {"token": " "}, "empty.*publish.pull_request.token"),
        ({}, {"token": "two\nlines"}, "one line.*publish.pull_request.token"),
        ({}, {"token": scene.read_only_token}, "403.*the token has the (scope|permissions)"),
        ({}, {"project": "acme/gadget"}, "acme/gadget was not found.*workspace.repo"),
        ({}, {"api_url": scene.server.url}, "publish.pull_request.api_url"),
        ({"base": "mai"}, {}, 'no branch "mai".*publish.pull_request.base'),
        ({"base": "mistakes"}, {}, "into itself"),
    ]:
        with pytest.raises(Repairable, match=message) as caught:
            await scene.open(replace(wanted, **fields), **options)
        for token in (scene.server.token, scene.read_only_token, "not-a-real-token"):
            assert token not in str(caught.value)
    assert scene.pulls("mistakes") == []


CASES = [
    opens_one_however_often_it_is_asked,
    a_closed_one_counts_only_for_its_own_commit,
    those_of_forks_and_for_other_bases_do_not_count_or_hide_it,
    takes_the_one_that_wins_a_race,
    branch_names_may_hold_special_characters,
    text_that_no_forge_can_store_is_mended,
    mistakes_name_their_fix,
    a_merged_one_counts_after_its_branch_is_gone,
    a_long_draft_is_cut_with_a_mark,
]


@pytest.mark.parametrize("case", CASES)
async def test_on_a_stand_in(scene, case):
    await case(scene)


@pytest.mark.programs("gitea")
async def test_every_case_on_a_real_gitea_under_a_sub_path(http, tmp_path):
    """This is one test, so that only one server starts."""
    with Gitea(tmp_path, sub_path="/code", page_size=PAGE_SIZE) as gitea:
        repo = gitea.create_repo("widget", {"src/a.txt": "a"}, branches={"next": {"b.txt": "b"}})
        assert (repo.read("next", "src/a.txt"), repo.read("next", "b.txt")) == ("a", "b")
        forge = find_forge(repo.clone_url, "gitea", None)
        assert forge == Forge("gitea", gitea.api_url, "acme/widget")
        scene = Scene(http, gitea, repo, forge, gitea.create_token("read:repository"))
        for case in CASES:
            await case(scene)


async def test_a_lost_answer_leads_to_no_second_one(scene):
    def lose_the_answer(request):
        if request.method == "POST":
            scene.server.answer(request)
            return Response(hang_up=True)
        return None

    scene.server.intercept = lose_the_answer
    wanted = scene.pushed("fix")
    with pytest.raises(Transient):
        await scene.open(wanted)
    assert [await scene.open(wanted)] == [pull.url for pull in scene.pulls("fix")]


async def test_it_waits_for_a_branch_that_shows_late(scene):
    def show_it_once_it_was_missed(request):
        response = scene.server.answer(request)
        if response.status >= 400:
            scene.repo.push("late")
        return response

    scene.server.intercept = show_it_once_it_was_missed
    assert [await scene.open(wanted_for("late"))] == [pull.url for pull in scene.pulls("late")]


async def test_one_that_exists_but_is_not_listed_is_a_transient_failure(scene):
    wanted = scene.pushed("fix")
    scene.repo.add_pull_request("fix")
    scene.server.intercept = lambda request: Response(json=[]) if "page=" in request.path else None
    with pytest.raises(Transient, match="does not list it yet"):
        await scene.open(wanted)


@pytest.mark.parametrize("kind", ["github", "gitlab", "gitea"])
@pytest.mark.parametrize(
    ("response", "failure", "message"),
    [
        (Response(502, "<html>Bad gateway</html>"), Transient, "answered 502; try again"),
        (Response(429, "Retry later"), Transient, "rate limit"),
        (Response(hang_up=True), Transient, "closed"),
        (Response(200, "<html>Sign in</html>"), Repairable, "api_url"),
        (Response(json=[{"other": "shape"}]), Repairable, "api_url"),
        (Response(401, json={"message": "no such token: s3cret"}), Repairable, r"no such token: \[token\]"),
        (
            Response(423, json={"message": "repo is archived"}),
            Repairable,
            "archived.*settings of acme/widget",
        ),
    ],
)
async def test_failures_have_the_right_class(http, kind, response, failure, message):
    with HttpServer(response) as server, pytest.raises(failure, match=message) as caught:
        await open_pull_request(http, Forge(kind, server.url, "acme/widget"), "s3cret\n", wanted_for("fix"))
    assert "s3cret" not in str(caught.value)


async def test_no_connection_is_a_transient_failure(http):
    with HttpServer() as server:
        forge = Forge("github", server.url, "acme/widget")
    with pytest.raises(Transient, match="cannot connect"):
        await open_pull_request(http, forge, "token", wanted_for("fix"))


def refusal(message):
    return Response(422, json={"message": "Validation Failed", "errors": [{"message": message}]})


@pytest.mark.parametrize(
    ("response", "failure", "message"),
    [
        (Response(403, headers={"x-ratelimit-remaining": "0"}), Transient, "rate limit"),
        (Response(403, headers={"retry-after": "60"}), Transient, "rate limit"),
        (Response(403, json={"message": "You have exceeded a secondary rate limit."}), Transient, "later"),
        (refusal("was submitted too quickly"), Transient, "rate limit"),
        (Response(403, headers={"x-ratelimit-remaining": "4999"}), Repairable, "Pull requests: write"),
        (refusal("not all refs are readable"), Repairable, "Contents: read"),
        (refusal("No commits between main and fix"), Repairable, "already has every commit"),
        (refusal("Draft pull requests are not supported in this repository."), Repairable, r"request\.draft"),
        (refusal("Something new"), Repairable, "Something new"),
    ],
)
async def test_githubs_refusals(github, response, failure, message):
    github.server.intercept = lambda request: response if request.method == "POST" else None
    with pytest.raises(failure, match=message):
        await github.open(github.pushed("fix"))


@pytest.mark.parametrize("status", [403, 429, 503])
async def test_a_refusal_carries_the_wait_that_the_forge_asks_for(github, status):
    github.server.intercept = lambda request: Response(status, headers={"retry-after": "60"})
    with pytest.raises(Transient) as caught:
        await github.open(github.pushed("fix"))
    assert caught.value.retry_after == 60


async def test_github_finds_one_that_its_filter_misses(github):
    wanted = github.pushed("fix")
    url = github.repo.add_pull_request("fix")
    for number in range(PAGE_SIZE):
        github.repo.add_pull_request(f"other-{number}")
    github.server.intercept = lambda request: Response(json=[]) if "head=" in request.path else None
    assert await github.open(wanted) == url


async def test_github_finds_one_in_a_repository_that_has_moved(github):
    def redirect(request):
        moved = request.path.replace("/old-owner/", "/acme/")
        return Response(307, headers={"location": moved}) if moved != request.path else None

    github.server.intercept = redirect
    wanted = github.pushed("fix")
    url = await github.open(wanted, project="old-owner/widget")
    github.repo.close_pull_request(url)
    assert await github.open(wanted, project="old-owner/widget") == url


async def test_github_passes_over_one_from_a_deleted_fork(github):
    def forget_the_fork(request):
        text = json.dumps(github.server.answer(request).json)
        return Response(body=text.replace('{"id": 2}', "null"))

    wanted = github.pushed("fix")
    other = github.repo.add_pull_request("fix", from_fork=True)
    github.server.intercept = forget_the_fork
    assert await github.open(wanted) != other


async def test_gitlab_runs_no_quick_action(gitlab):
    body = " /approve\nDone.\r\n/merge\r\n\r/CLOSE \n/label ~bug\n/mer\rge\n"
    await gitlab.open(gitlab.pushed("fix", body=f"{body}/usr/bin/git is fine, and so is /close"))
    [pull] = gitlab.pulls("fix")
    assert pull.quick_actions == []
    assert pull.body.splitlines() == [
        *(r"\/approve", "Done.", r"\/merge", "", r"\/CLOSE ", r"\/label ~bug", r"\/mer", "ge"),
        "/usr/bin/git is fine, and so is /close",
    ]


async def test_a_cut_makes_no_quick_action(gitlab):
    start = "x" * (1_000_000 - len(f"\n/merge{CUT_MARK}".encode()))
    await gitlab.open(gitlab.pushed("fix", body=f"{start}\n/merged/{'y' * 100}"))
    [pull] = gitlab.pulls("fix")
    assert pull.quick_actions == []
    assert pull.body.endswith(f"\n/merge{CUT_MARK}")


async def test_gitlab_is_asked_again_if_it_lists_the_branch_but_refuses_it(gitlab):
    refusals = [Response(400, json={"message": {"source_branch": ["does not exist"]}})]
    gitlab.server.intercept = lambda request: request.method == "POST" and refusals and refusals.pop()
    await gitlab.open(gitlab.pushed("fix", title="draft: Fix it", draft=True))
    assert not refusals
    assert [pull.title for pull in gitlab.pulls("fix")] == ["draft: Fix it"]


@pytest.mark.parametrize(
    ("url", "kind", "api_url"),
    [
        ("https://github.com/acme/widget", "github", "https://api.github.com"),
        ("http://me:s3cret@www.GitHub.com/acme/widget.git/", "github", "https://api.github.com"),
        ("git@github.com:acme/widget.git", "github", "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/acme/widget.git", "github", "https://api.github.com"),
        ("gitlab.com:/acme/widget", "gitlab", "https://gitlab.com/api/v4"),
        ("ssh://git@codeberg.org/acme/widget.git", "gitea", "https://codeberg.org/api/v1"),
        ("https://gitea.com/acme/widget.git", "gitea", "https://gitea.com/api/v1"),
    ],
)
def test_a_known_host_needs_no_settings(url, kind, api_url):
    assert find_forge(url, None, None) == find_forge(url, kind, None) == Forge(kind, api_url, "acme/widget")


@pytest.mark.parametrize(
    ("url", "kind", "api_url", "project"),
    [
        ("https://me:s3c@ret@git.example:8443/a/b.git", "github", "https://git.example:8443/api/v3", "a/b"),
        ("acme@acme.ghe.com:a/b.git", "github", "https://api.acme.ghe.com", "a/b"),
        ("ssh://git@git.example:2222/a/b/c.git", "gitlab", "https://git.example/api/v4", "a/b/c"),
        ("https://git.example/a/b/c", "gitlab", "https://git.example/api/v4", "a/b/c"),
        ("http://git.example:3000/code/a/b.git", "gitea", "http://git.example:3000/code/api/v1", "a/b"),
        ("http://[::1]:3000/a/b.js.git", "gitea", "http://[::1]:3000/api/v1", "a/b.js"),
        ("git@[::1]:a/b.git", "gitea", "https://[::1]/api/v1", "a/b"),
    ],
)
def test_the_kind_gives_the_api_url(url, kind, api_url, project):
    assert find_forge(url, kind, None) == Forge(kind, api_url, project)


@pytest.mark.parametrize(
    ("url", "project"),
    [
        ("https://git.example/lab/a/b/c.git", "a/b/c"),
        ("git@git.example:lab/a/b.git", "lab/a/b"),
        ("/srv/git:old/a/b.git", "a/b"),
        ("../a/b/.git", "a/b"),
        ("file:///srv/a/b.git", "a/b"),
    ],
)
def test_a_given_api_url_is_kept(url, project):
    api_url = "https://git.example/lab/api/v4"
    assert find_forge(url, "gitlab", f"{api_url}/") == Forge("gitlab", api_url, project)


@pytest.mark.parametrize(
    ("url", "kind", "api_url", "message"),
    [
        ("https://me:s3cret@git.example/a/b", None, None, "publish.pull_request.kind"),
        ("https://s3cret@github.com.example/a/b", None, "https://git.example", "publish.pull_request.kind"),
        ("https://me:s3cret@github.com/a/b", "gitlab", None, "runs github, not gitlab"),
        ("/srv/a/b.git", None, None, "publish.pull_request.kind.*publish.pull_request.api_url"),
        ("/srv/a/b.git", "gitea", None, "forge; set publish.pull_request.api_url"),
        ("/srv/a/b.git", "gitea", "git.example/api/v1", "publish.pull_request.api_url"),
        ("/srv/a/b.git", "gitea", "https://me:s3cret@git.example", "publish.pull_request.api_url"),
        ("https://me:s3cret@github.com/widget", None, None, "an owner and a name"),
        ("../widget", "gitea", "https://git.example", "an owner and a name"),
        ("https://me:s3cret/x@github.com/a/b", None, None, "not valid"),
        ("https://s3cret/x@git.example/a/b", "gitlab", None, "not valid"),
        ("https://me:s3cret@[github.com/a/b", None, None, "not valid"),
    ],
)
def test_what_cannot_be_worked_out_is_refused_without_credentials(url, kind, api_url, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        find_forge(url, kind, api_url)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
