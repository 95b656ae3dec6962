"""Follows a script's quoting, to write at each hole the reference that gives the exact value there.

A hole is the place of a placeholder. A value never enters the script, so a misreading here could split
or garble it, but not run it. The places where a shell itself evaluates a variable's text are refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import count, pairwise

from reactor_core.errors import InvalidInput
from reactor_core.templates.parsing import TEMPLATE_CACHE_SIZE
from reactor_core.templates.values import HOLE

VARIABLE_PREFIX = "REACTOR_VALUE_"

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_OPERATOR = re.compile(r"<<<|<<-?|[<>]&|&?>[>|]?|<>?|;;|&&|\|\||[;&|()\n]")
_WORD_TEXT = re.compile(r"[^ \t\n;&|()<>'\"`$\\\0]*")
_QUOTED_TEXT = re.compile(r'[^"`$\\\0]*')
_DOCUMENT_TEXT = re.compile(r"[^`$\\\0]*")
_BRACKETED_TEXT = re.compile(r"[^(){}\[\]'\"`$\\\0]*")
_BACKTICKS = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.DOTALL)
_DOLLAR_QUOTES = re.compile(r"\$'(?:[^'\\]++|\\.)*+'", re.DOTALL)
_DELIMITER_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+(?:\[.*\])?\+?=", re.DOTALL)
_HOLE_IN_SUBSCRIPT = re.compile(r"\w*\[[^\]]*\0.*\]\+?=", re.DOTALL)
_BEFORE_A_COMMAND = frozenset({"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"})
_DECLARATIONS = frozenset({"declare", "typeset", "local", "export", "readonly"})
_EVALUATING_TESTS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"})

_ARITHMETIC = (
    "in shell arithmetic, where bash would run it; "
    "compute in the template, as in {{ payload.n + 1 }}, or compare with [ {{ payload.n }} -gt 1 ]"
)
_VARIABLE_NAME = "as a variable's name, where bash would run it; write the name out"


@lru_cache(TEMPLATE_CACHE_SIZE)
def with_references(shape: str) -> str:
    """The script with its n-th hole replaced by a reference to the n-th variable."""
    if HOLE not in shape:
        return shape
    try:
        return _ShellScanner(shape, count(1)).script()
    except RecursionError:
        raise InvalidInput("this command is nested too deeply; move it into a script file") from None


def _refusal(place: str) -> InvalidInput:
    return InvalidInput(f"a placeholder cannot stand {place}")


def _unclosed(opening: str) -> InvalidInput:
    return InvalidInput(
        f"this command opens {opening} and does not close it; close it, within the same {{% if %}} branch"
    )


class _Quoting(Enum):
    NONE = auto()
    DOUBLE = auto()
    DOCUMENT = auto()


@dataclass(frozen=True, slots=True)
class _HereDocument:
    delimiter: str
    quoted: bool
    strips_tabs: bool


class _ShellScanner:
    """Each method reads one construct at the current position, and returns it rewritten."""

    def __init__(self, text: str, numbers: Iterator[int]) -> None:
        self._text = text
        self._position = 0
        self._numbers = numbers

    def script(self, *, in_substitution: bool = False) -> str:
        out: list[str] = []
        words: list[str] = []
        documents: list[_HereDocument] = []
        # Within "case", a ")" ends a pattern and closes nothing.
        opened: list[str] = []
        while True:
            out.append(self._take(_BLANKS))
            start = self._position
            if start == len(self._text):
                if in_substitution:
                    raise _unclosed("$(")
                _check_command(words)
                return "".join(out)
            if self._text[start] == "#":
                out.append(self._comment())
            elif self._text.startswith("((", start):
                out.append(self._without_holes("(", ")", _ARITHMETIC))
            elif not (operator := self._take(_OPERATOR)):
                out.append(self._word())
                _note_word(self._text[start : self._position], words, opened)
            elif operator[-1] in "<>-" or operator[0] in "<>":
                out.append(operator + self._redirection(operator, documents))
            else:
                out.append(operator)
                if words[:1] != ["[["] or words[-1] == "]]":
                    _check_command(words)
                    words = []
                if operator == "\n":
                    out += map(self._here_document, documents)
                    documents = []
                elif operator == "(":
                    opened.append(operator)
                elif operator == ")" and opened[-1:] == ["("]:
                    opened.pop()
                elif operator == ")" and not opened and in_substitution:
                    return "".join(out)

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._position)
        return self._advance(found.end() - self._position) if found else ""

    def _advance(self, length: int) -> str:
        taken = self._text[self._position : self._position + length]
        self._position += len(taken)
        return taken

    def _next(self) -> str:
        return self._text[self._position : self._position + 1]

    def _reference(self, before: str = "", after: str = "") -> str:
        return f"{before}${{{VARIABLE_PREFIX}{next(self._numbers)}}}{after}"

    def _fill(self, text: str, before: str = "", after: str = "") -> str:
        first, *rest = text.split(HOLE)
        return first + "".join(self._reference(before, after) + each for each in rest)

    def _comment(self) -> str:
        end = self._text.find("\n", self._position)
        return self._fill(self._advance((len(self._text) if end < 0 else end) - self._position))

    def _word(self) -> str:
        out = []
        while True:
            out.append(self._take(_WORD_TEXT))
            character = self._next()
            if character == "'":
                out.append(self._single_quotes())
            elif character == '"':
                out.append(self._double_quotes())
            elif character == HOLE:
                out.append(self._fill(self._advance(1), '"', '"'))
            elif self._text.startswith("$'", self._position):
                out.append(self._dollar_quotes())
            elif character and character in "`$\\":
                out.append(self._expansion(_Quoting.NONE))
            else:
                return "".join(out)

    def _single_quotes(self) -> str:
        end = self._text.find("'", self._position + 1)
        if end < 0:
            raise _unclosed("a single quote")
        return self._fill(self._advance(end + 1 - self._position), "'\"", "\"'")

    def _dollar_quotes(self) -> str:
        text = self._take(_DOLLAR_QUOTES)
        if not text or HOLE in text or "\\'" in text:
            raise _refusal("in or near $'...', which shells read differently; use \"...\" or printf")
        return text

    def _double_quotes(self) -> str:
        text = self._advance(1) + self._expanded(_Quoting.DOUBLE)
        if not self._next():
            raise _unclosed("a double quote")
        return text + self._advance(1)

    def _expanded(self, quoting: _Quoting) -> str:
        """Text in which expansions work, but nothing is split into words."""
        out = []
        while True:
            out.append(self._take(_QUOTED_TEXT if quoting is _Quoting.DOUBLE else _DOCUMENT_TEXT))
            character = self._next()
            if character in ("", '"'):
                return "".join(out)
            if character == HOLE:
                out.append(self._fill(self._advance(1)))
            else:
                out.append(self._expansion(quoting))

    def _expansion(self, quoting: _Quoting) -> str:
        """What starts with a backslash, a dollar sign or a backtick."""
        ahead = self._text[self._position : self._position + 3]
        if ahead[0] == "`":
            return self._backticks(quoting)
        if ahead[1:2] == HOLE:
            # Left alone, it would act on the reference; so it stands for itself.
            return "\\" + self._advance(1)
        if ahead[0] == "\\" or ahead.startswith("$$"):
            return self._advance(2)
        if ahead == "$((":
            return self._advance(1) + self._without_holes("(", ")", _ARITHMETIC)
        if ahead.startswith("$["):
            return self._advance(1) + self._without_holes("[", "]", _ARITHMETIC)
        if ahead.startswith("${"):
            fix = 'inside ${...}; set a variable first, as in v={{ x }}; echo "${NAME:-$v}"'
            return self._advance(1) + self._without_holes("{", "}", fix, quoting)
        if ahead.startswith("$("):
            return self._advance(2) + self.script(in_substitution=True)
        return self._advance(1)

    def _without_holes(
        self, opening: str, closing: str, place: str, quoting: _Quoting = _Quoting.NONE
    ) -> str:
        start, depth = self._position, 0
        while True:
            self._take(_BRACKETED_TEXT)
            character = self._next()
            if not character:
                raise _unclosed(f'"{opening}"')
            if character == "'" and quoting is _Quoting.NONE:
                self._single_quotes()
            elif character == '"':
                self._double_quotes()
            elif character in "`$\\":
                self._expansion(quoting)
            else:
                self._advance(1)
                depth += (character == opening) - (character == closing)
                if depth == 0:
                    break
        if HOLE in (text := self._text[start : self._position]):
            raise _refusal(place)
        return text

    def _backticks(self, quoting: _Quoting) -> str:
        if not (text := self._take(_BACKTICKS)):
            raise _unclosed("a backtick")
        if HOLE not in text:
            return text
        if quoting is _Quoting.DOCUMENT and '\\"' in text:
            raise _refusal(
                "near \\\" in a here-document's backticks, which shells read differently; use $(...)"
            )
        # The shell takes one layer of backslashes off, and then reads the rest as a script.
        escaped = r'([\\`$"])' if quoting is _Quoting.DOUBLE else r"([\\`$])"
        inner = _ShellScanner(re.sub(rf"\\{escaped}", r"\1", text[1:-1]), self._numbers).script()
        return "`" + re.sub(escaped, r"\\\1", inner) + "`"

    def _redirection(self, operator: str, documents: list[_HereDocument]) -> str:
        blanks = self._take(_BLANKS)
        start = self._position
        rewritten = self._word()
        target = self._text[start : self._position]
        if operator in ("<<", "<<-"):
            if HOLE in target:
                raise _refusal("in a here-document's delimiter; use a fixed word such as EOF")
            delimiter = _DELIMITER_QUOTING.sub(r"\1\2\3", target)
            documents.append(_HereDocument(delimiter, delimiter != target, operator == "<<-"))
        elif operator.endswith("&") and HOLE in target:
            raise _refusal(f"after {operator}, where bash would run it; write > {{{{ x }}}} 2>&1")
        return blanks + rewritten

    def _here_document(self, document: _HereDocument) -> str:
        tabs = "\t*" if document.strips_tabs else ""
        last_line = re.compile(rf"^{tabs}{re.escape(document.delimiter)}$\n?|\Z", re.MULTILINE)
        end = last_line.search(self._text, self._position)
        assert end is not None
        body = self._advance(end.start() - self._position)
        if HOLE in body:
            if document.quoted:
                word = document.delimiter
                raise _refusal(f"in a quoted here-document, which expands nothing; write <<{word} unquoted")
            body = _ShellScanner(body, self._numbers)._expanded(_Quoting.DOCUMENT)
        return body + self._advance(len(end[0]))


def _note_word(word: str, words: list[str], opened: list[str]) -> None:
    """Adds a word to the command being read, unless it only leads up to a command."""
    if _HOLE_IN_SUBSCRIPT.match(word):
        raise _refusal(_ARITHMETIC)
    if word == "esac" and opened[-1:] == ["case"] and (not words or words[::2] == ["case", "in"]):
        opened.pop()
    elif words:
        words.append(word)
    elif word not in _BEFORE_A_COMMAND and not _ASSIGNMENT.match(word):
        words.append(word)
        if word == "case":
            opened.append(word)


def _check_command(words: list[str]) -> None:
    """Where sh is bash, some built-in commands evaluate an argument, and run a `$(...)` within it."""
    while words and words[0] in ("command", "builtin"):
        words = words[1:]
    if not any(HOLE in word for word in words[1:]):
        return
    if _HOLE_IN_SUBSCRIPT.match(" ".join(words)):
        raise _refusal(_ARITHMETIC)
    name, *arguments = words
    beside_a_hole = {a if HOLE in b else b for a, b in pairwise(arguments) if HOLE in a + b}
    if name == "let" or (name == "[[" and beside_a_hole & _EVALUATING_TESTS):
        raise _refusal(_ARITHMETIC)
    if name in _DECLARATIONS:
        if any(re.match(r"-\w*[iaAn]", argument) for argument in arguments):
            raise _refusal(_ARITHMETIC)
        if any(HOLE in argument.partition("=")[0] for argument in arguments):
            raise _refusal(_VARIABLE_NAME)
    if name in ("read", "unset") or (name in ("[", "test", "printf") and "-v" in arguments[:2]):
        names = arguments[1:2] if name == "printf" else arguments
        if any(HOLE in each for each in names):
            raise _refusal(_VARIABLE_NAME)
