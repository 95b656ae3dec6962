"""The allow-list judges what a plugin's source declares. Nothing here runs, so no address is contacted."""

import time
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from reactor.permissions.allow_list import AllowList
from reactor.rules.schema import Rule
from sources.base import Source, SourceAccess


class Silent(Source):
    kind: str = "mine"
    uses_folder = False


class Declaring(Silent):
    access: SourceAccess

    def required_access(self, base):
        return self.access


class Inheriting(Declaring):
    pass


def needs(source):
    allow_list = AllowList(Path("/projects/shop"), Path("/projects/reactor"), 7878, None, 60, ZoneInfo("UTC"))
    document = {"name": "x", "actions": [{"kind": "log", "text": "x"}]}
    return allow_list.of_rule(Rule(**document, source=source), document, time.time()).needs


@pytest.mark.parametrize("source", [Silent(), Inheriting(access=SourceAccess())])
def test_a_source_that_does_not_itself_say_what_it_uses_needs_the_owner(source):
    assert needs(source) == ("the mine source, which a plugin adds",)


def test_a_source_that_declares_only_allowed_things_needs_nothing():
    assert needs(Declaring(access=SourceAccess(urls=("https://a.test/",), path=Path("inbox")))) == ()


def test_each_declared_thing_is_judged():
    access = SourceAccess(
        urls=("https://a.test/", "https://{{ host }}/"),
        path=Path("../other"),
        command_env=("PATH",),
        needs=("the mailbox",),
    )
    assert needs(Declaring(access=access)) == (
        "the watched path /projects/other, outside /projects/shop",
        "a URL whose address is not written out",
        "a command's own env (PATH)",
        "the mailbox",
    )
