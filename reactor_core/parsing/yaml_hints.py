"""What to tell the author of YAML that does not parse. The parser's own words rarely name the fix."""

import re
import unicodedata

_KEY_AND_VALUE = re.compile(r"""( *(?:- +)*(?:[\w.-]+|"[^"]*") *: +| *(?:- +)+)(\S.*)""")
_ODD_SPACE = "\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff"
_ODD_LAYOUT = re.compile(rf"^[ -]*(?:[A-Za-z_-]+:? *)?([{_ODD_SPACE}\uff1a])")
_ODD_EDGE = re.compile(rf"^[{_ODD_SPACE}]|[{_ODD_SPACE}]$|(?<=^-)[{_ODD_SPACE}]")
_CURLY = re.compile("[\u201c\u201d\u201e\u2018\u2019][^\u201c\u201d]*[\u201c\u201d\u2018\u2019]")
_FLOW_VALUE = re.compile(
    r"(\w+): +(\$[^\s,}]*\[[^\s}]*?|\*[^,}]*?|[^\s,{}\"']*[^,{}:\"']*\{\{.*?\}\}[^,}]*?) *[,}]"
)
_MAX_SHOWN_LENGTH = 60
MARKDOWN_FENCE = "remove the ``` lines; they are Markdown, not part of the file"


def quoted(value: str) -> str:
    """The value as its author should write it."""
    value = value.strip()
    if len(value) > _MAX_SHOWN_LENGTH:
        value = value[:_MAX_SHOWN_LENGTH] + "..."
    if '"' in value or "\\" in value:
        return "'" + value.replace("'", "''") + "'"
    return f'"{value}"'


def pasted_character(plain: str) -> str | None:
    """The fix for an unquoted value that was copied from a web page or a word processor."""
    if found := _ODD_EDGE.search(plain):
        return _replace(found[0])
    if _CURLY.fullmatch(plain):
        return f"curly quotes do not quote in YAML; write {quoted(plain[1:-1])}"
    return None


def layout_hint(line: str) -> str | None:
    """The fix for a Markdown fence, a tab, or a character that only looks like a space or a colon."""
    if line.startswith("```"):
        return MARKDOWN_FENCE
    if found := _ODD_LAYOUT.match(line):
        return _replace(found[1])
    if re.match(r"[ -]*\t\s*[^\s#]", line):
        return "a tab cannot indent YAML; use spaces"
    return None


def _replace(character: str) -> str:
    name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
    plain = "a plain colon and a space" if character == "\uff1a" else "a plain space"
    return f"this line has a {name}; replace it with {plain}"


def quoting_hint(line: str, problem: str) -> str | None:
    """The fix for a line whose value needs quotes, or other quotes. `problem` is the parser's message."""
    if not (found := _KEY_AND_VALUE.fullmatch(line.rstrip())):
        return None
    key, value = found[1].lstrip(" -"), found[2]
    if "escape" in problem or "hexdecimal" in problem:
        return "a backslash starts an escape inside double quotes; use single quotes, or write \\\\"
    if curly := _CURLY.search(value):
        return f"curly quotes do not quote in YAML; write {quoted(curly[0][1:-1])}"
    if value.startswith(("{{", "{%")):
        reason = f'starts with "{value[:2]}"'
    elif value[0] in "{[" and (inner := _FLOW_VALUE.search(value)):
        return f"inside {{ }} or [ ] this value needs quotes; write {inner[1]}: {quoted(inner[2])}"
    elif value[0] in "*@`%,!&" or re.match(r"\[\[? .* \]|[|>] *[^\s#+\-\d]|[-?] ", value):
        reason = f'starts with "{value[0]}"'
    elif re.match(r"""("[^"]*"|'[^']*') *[^\s#]""", value):
        reason = "goes on after its closing quote"
    elif value[0] not in "{[\"'" and key and re.search(r":( |$)", value.partition(" #")[0]):
        reason = 'holds ": "'
    else:
        return None
    return f"a value that {reason} needs quotes; write {key}{quoted(value)}"


def general_hint(problem: str, context: str) -> str:
    if "quoted scalar" in context and "found unexpected" in problem:
        return "the quote that opens here is never closed"
    if "flow" in context:
        return "the { or [ here lacks a comma or its closing bracket; quote any text that holds one"
    if "simple key" in context:
        return 'this line needs a colon and a space after its key, as in "key: value"'
    if "mapping values" in problem:
        return 'check the indentation, and that each key here and on the line above is followed by ": "'
    if "block" in context or "block sequence" in problem:
        return "the indentation does not line up; keys of one mapping, and dashes of one list, share a column"
    return f"this is not valid YAML ({problem}); put quotes around text that holds punctuation"
