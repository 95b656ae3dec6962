"""The `workspace` and `publish` keys of a rule."""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conditions.parse import mistake_at
from reactor_core.config import Config
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.fields import PlainText
from reactor_core.templates import Template, variables
from reactor_core.templates.parsing import is_plain

# What `git check-ref-format` refuses, and what git would read as an option or an expression.
_NOT_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-+/]|[./]$|^(@|HEAD)?$")
_REPOSITORY_URL = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")
# On the web a token may stand in place of the user. Elsewhere, a user without a password is no secret.
_CREDENTIALS = re.compile(r"(?<=https://)[^/\s]*@|(?<=http://)[^/\s]*@|(?<=://)[^/@\s]*:\S*@", re.IGNORECASE)


def without_credentials(text: str) -> str:
    """The text without the user and password of any web address in it."""
    return _CREDENTIALS.sub("", text)


def is_plain_ref(name: str) -> bool:
    return len(name) < 250 and not _NOT_A_REF.search(name)


def rendered_ref(key: str, name: str) -> str:
    """A branch or tag from a template. An event may choose the name, and nothing more."""
    if not is_plain_ref(name):
        shown = json.dumps(name[:200], ensure_ascii=not name.isprintable())
        raise Repairable(f"{key} came out as {shown}, which is not the name of a branch or a tag")
    return name


def _ref_template(template: str) -> str:
    if is_plain(template) and not is_plain_ref(template):
        raise InvalidInput(f'"{template}" is not the name of a branch or a tag')
    return template


def _only_env(template: str) -> str:
    if variables(template) - {"env", "vars"}:
        raise InvalidInput("an event must not choose this; write it out, or use {{ env.NAME }}")
    return template


RefTemplate = Annotated[Template, AfterValidator(_ref_template)]
EnvTemplate = Annotated[Template, Field(min_length=1), AfterValidator(_only_env)]


class WorkspaceKeys(Config):
    """Where a rule works: a folder, or a fresh clone of a repository."""

    path: PlainText | None = Field(None, description="a folder; an agent gets a private copy of it")
    in_place: bool = Field(False, description="the agent gets the folder itself, with no diff or undo")
    repo: EnvTemplate | None = Field(None, description="a git URL or path; each run gets a fresh clone")
    ref: RefTemplate | None = Field(None, description="the branch, tag or commit; or else the default branch")

    @model_validator(mode="after")
    def _is_a_folder_or_a_repository(self) -> Self:
        if (self.path is None) == (self.repo is None):
            both = ", and not both" * (self.path is not None)
            raise InvalidInput(f'give "path" for a folder, or "repo" for a fresh clone{both}')
        if self.path is not None and _REPOSITORY_URL.match(self.path):
            raise InvalidInput("this is the URL of a repository, not a folder; write workspace: {repo: URL}")
        if self.repo is None and self.ref is not None:
            raise mistake_at(("ref",), '"ref" needs "repo"; a folder is copied as it stands')
        if self.repo is not None and self.in_place:
            raise mistake_at(("in_place",), '"in_place" needs "path"; a "repo" is always cloned')
        return self

    def describe(self) -> str:
        """Where the work is done, in plain words. It is empty for the usual case of a folder."""
        if self.repo is not None:
            return (
                f"in a fresh clone of {without_credentials(self.repo)}{f' at {self.ref}' if self.ref else ''}"
            )
        return f"directly in {self.path}, with no private copy" if self.in_place else ""


def _expand_path(written: object) -> object:
    return written if isinstance(written, dict | WorkspaceKeys) else {"path": written}


WorkspaceKey = Annotated[
    WorkspaceKeys, BeforeValidator(_expand_path, json_schema_input_type=str | WorkspaceKeys)
]


class PullRequestKeys(Config):
    """The pull request to open for a pushed branch."""

    token: EnvTemplate = Field(description="an API token that may open pull requests")
    title: Template | None = Field(None, description="by default the first line of the agent's answer")
    body: Template | None = Field(None, description="by default the answer and the checks")
    base: RefTemplate | None = Field(None, description="by default the branch that was cloned")
    draft: bool = Field(False, description="open it as a draft")
    kind: Literal["github", "gitlab", "gitea"] | None = Field(
        None, description="needed for a server of your own"
    )
    api_url: EnvTemplate | None = Field(None, description="needed if it does not follow from the repo's URL")

    @model_validator(mode="before")
    @classmethod
    def _is_not_a_switch(cls, written: object) -> object:
        return _not_a_switch(written, "pull_request", '{token: "{{ env.GITHUB_TOKEN }}"}')


class PublishKeys(Config):
    """Where the verified change of a `repo` goes."""

    branch: RefTemplate = Field("reactor/{{ run.id }}", description="the branch to push to, never by force")
    pull_request: PullRequestKeys | None = Field(None, description="also open a pull request for the branch")

    @model_validator(mode="before")
    @classmethod
    def _is_not_a_switch(cls, written: object) -> object:
        return _not_a_switch(written, "publish", "{}")


def _not_a_switch(written: object, key: str, example: str) -> object:
    if isinstance(written, bool):
        raise InvalidInput(f'"{key}" is not true or false; write {key}: {example}, or leave the key out')
    return written
