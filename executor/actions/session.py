"""`session`: the name of a lasting conversation, or a template that gives each thread its own."""

from hashlib import blake2b
from typing import Annotated

from pydantic import AfterValidator

from executor.excerpt import one_line
from executor.host import THREAD_PREFIX, is_external
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.redaction import Redactor
from reactor_core.templates import Scope, Template, variables
from reactor_core.templates.parsing import is_plain
from reactor_core.templates.render import pieces_of
from reactor_core.templates.values import ValueOrigin, text_of


def _checked(session: str) -> str:
    if not session:
        raise InvalidInput('"session" is empty; give it a name, or leave it out for a fresh conversation')
    if not is_plain(session) and is_external(session):
        raise InvalidInput("an event must not choose a DSH conversation; write its name out")
    if "env" in variables(session):
        raise InvalidInput("env cannot be used in a session's name, which traces show; use vars")
    return session


SessionKey = Annotated[Template, AfterValidator(_checked)]


def is_shared(session: str | None) -> bool:
    """Whether other rules can name the same conversation. Those of a template are the rule's own."""
    return session is not None and is_plain(session)


def stored_name(session: str, scope: Scope, owner: Json, redactor: Redactor) -> str:
    """For a template, a name that no other `owner` can get, and that nobody can write out."""
    if is_plain(session):
        return session
    texts, is_missing = [], False
    for piece in pieces_of(session, scope):
        texts.append(piece if isinstance(piece, str) else text_of(piece.data))
        if not isinstance(piece, str) and piece.origin is not ValueOrigin.AUTHOR:
            is_missing |= piece.data in (None, [], {}) or not texts[-1].strip()
    if is_missing or not "".join(texts).strip():
        raise Repairable(
            f'a value in the session "{session}" is empty this time, which would join unrelated threads; '
            "add a condition that it exists, or fall back on another value, such as event.id"
        )
    # The pieces stay apart, so that "a-b" and "c" is another thread than "a" and "b-c".
    digest = blake2b(dump([owner, texts]), digest_size=12).hexdigest()
    return f"{THREAD_PREFIX}{digest}}}}} {one_line(''.join(texts), redactor, 80)}"
