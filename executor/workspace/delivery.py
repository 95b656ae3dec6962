"""Brings a kept change to where it belongs: the owner's folder, or a branch and a pull request."""

from collections.abc import Callable
from pathlib import Path

from anyio.to_thread import run_sync

from executor.errors import WorkMustBeRedone
from executor.workspace import commits, review
from executor.workspace.change import Change, ChangeState
from executor.workspace.config import PublishKeys, PullRequestKeys, rendered_ref
from executor.workspace.files import printable
from executor.workspace.lost_secrets import lost_secret_reasons
from executor.workspace.mirror import Mirror
from executor.workspace.pull_requests import Forge, PullRequest, find_forge, open_pull_request
from executor.workspace.refs import DETACHED, short_name
from executor.workspace.remote import PushRejected
from executor.workspace.store import ChangeStore, RunChanges
from executor.workspace.transaction import apply_change, explained
from reactor_core.services import Services

_MAX_TITLE_LENGTH = 72
Render = Callable[[str], str]


class Delivery:
    """One change of a run, on its way out of Reactor's home."""

    def __init__(self, services: Services, store: ChangeStore, run: RunChanges, change: Change) -> None:
        self._services = services
        self._store = store
        self._run = run
        self._change = change

    def seal(self) -> None:
        """Commits what was left uncommitted on a branch, once. It blocks."""
        change = self._change
        if not change.sealed:
            with explained("commit the change"):
                for repo in (repo for repo in change.repos if repo.lands_on):
                    commits.commit_the_rest(self._run, change, repo, _commit_message(change))
                change.sealed = True
                self._run.save()

    def reasons_to_ask(self, review_key: bool | None) -> list[str]:
        """Why the owner is to see the change first, under the rule's `review`. It blocks."""
        run, change = self._run, self._change
        with explained("examine the change"):
            always = review.rule_file_reasons(run, change, self._services.is_rule_file)
            usual = review.owners_work_reasons(run, change, self._store.written_by_runs(change.folder))
            if review_key is False:
                return always
            return always + usual + review.sensitive_file_reasons(change) + lost_secret_reasons(run, change)

    def apply(self) -> None:
        """It blocks."""
        apply_change(self._store, self._run, self._change)
        if self._run.size() > self._services.limits.changes_size:
            self._run.drop_contents()

    def publishes_nothing(self) -> bool:
        """Whether the branch would have the very files that were cloned. It blocks."""
        repo = next(iter(self._change.repos), None)
        if not (repo and repo.refs):
            return True
        return not self._run.git(self._change, repo).run("diff-tree", repo.base, repo.refs[0].new)

    async def publish(self, mirror: Mirror, keys: PublishKeys, render: Render) -> None:
        """Each part is recorded when it is done, and may be done again without a second effect."""
        change, wanted = self._change, keys.pull_request
        branch = change.fixed_branch or rendered_ref("publish.branch", render(keys.branch))
        # Before the push, so that a mistake in the pull request's keys leaves no branch behind.
        pull_request = wanted and await self._pull_request(mirror, wanted, branch, render)
        if not change.branch:
            await self._push(mirror, branch)
        change.pull_request = change.pull_request or change.earlier_pull_request
        if wanted and pull_request and not change.pull_request:
            self._services.environment.protect(token := render(wanted.token))
            forge = forge_of(mirror, wanted, render)
            change.pull_request = await open_pull_request(self._services.http, forge, token, pull_request)
        change.state = ChangeState.PUBLISHED
        await run_sync(self._run.save)

    async def _push(self, mirror: Mirror, branch: str) -> None:
        change, repo = self._change, self._change.repos[0]
        try:
            await mirror.push(repo.refs[0].new, branch, (await run_sync(self._run.git, change, repo)).env)
        except PushRejected:
            if repo.checkout != f"refs/heads/{branch}":
                raise
            raise WorkMustBeRedone(
                f"nothing was pushed, since {branch} has commits that the change lacks, and Reactor never "
                "forces a push; retry the run to do the work again on the branch as it is now"
            ) from None
        change.branch = branch
        await run_sync(self._run.save)

    async def _pull_request(
        self, mirror: Mirror, keys: PullRequestKeys, branch: str, render: Render
    ) -> PullRequest:
        change, repo = self._change, self._change.repos[0]
        if keys.base:
            base = rendered_ref("publish.pull_request.base", render(keys.base))
        elif repo.checkout != DETACHED and short_name(repo.checkout) != branch:
            base = short_name(repo.checkout)
        else:
            base = await mirror.default_branch()
        redact = self._services.environment.redact
        return PullRequest(
            head=branch,
            base=base,
            commit=repo.refs[0].new,
            title=redact(render(keys.title or "")).strip() or title_of(change),
            body=redact(render(keys.body) if keys.body else _default_body(change)),
            draft=keys.draft,
        )


def forge_of(mirror: Mirror, keys: PullRequestKeys, render: Render) -> Forge:
    return find_forge(mirror.shown_url, keys.kind, keys.api_url and render(keys.api_url))


def title_of(change: Change) -> str:
    first_line = next((line.strip("#* \t") for line in change.answer.splitlines() if line.strip("#* \t")), "")
    title = first_line.replace("\0", "") or change.origin
    return title if len(title) <= _MAX_TITLE_LENGTH else f"{title[: _MAX_TITLE_LENGTH - 1]}…"


def branch_in_words(branch: str, mirror: Mirror, keys: PublishKeys) -> str:
    return f"the branch {branch} of {mirror.shown_url}{', with a pull request' * bool(keys.pull_request)}"


def in_words(change: Change) -> str:
    """Such as "3 files (+10 -2), 1 commit on fix"."""
    files = change.summary
    added, removed = (sum(getattr(file, key) or 0 for file in files) for key in ("added", "removed"))
    parts = [f"{len(files):,} file{'s' * (len(files) != 1)} (+{added:,} -{removed:,})"] * bool(files)
    for repo in () if change.mirror else change.repos:
        where = "" if Path(change.folder).is_relative_to(repo.path) else f" in {Path(repo.path).name}"
        for ref in repo.refs[:5]:
            kind = "tag" if ref.name.startswith("refs/tags/") else "" if ref.name == DETACHED else "branch"
            verb = "deleted" if not ref.new else "moved" if ref.old else "new"
            parts.append(printable(" ".join(filter(None, (verb, kind, short_name(ref.name) + where)))))
    return ", ".join(parts) or ("only folders" if change.files else "nothing")


def _commit_message(change: Change) -> str:
    return "\n\n".join(dict.fromkeys((title_of(change), change.origin))) + "\n"


def _default_body(change: Change) -> str:
    checks = [f"- {check}" for check in change.checks] or ["The rule has no checks."]
    heading = "Checks that passed:" if change.verified else "**This change did not pass its checks.**"
    return "\n".join(
        [change.answer, "", heading, "", *(checks if change.verified else ()), "", change.origin]
    ).lstrip()
