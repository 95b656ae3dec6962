"""Finds the mistakes that some models and servers make in a reply."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ThinkingPart

# A quote before a tag shows that the answer speaks of it.
_END_OF_THOUGHTS = re.compile(r"(?<![`'\"])</think(?:ing)?>")
_CALL_MARKUP = re.compile(
    r"(?<![`'\"])(<tool_call>|<function_calls>|<function=|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|<\W(DSML|tool\Wcalls?\Wbegin|tool_call\w*)\W)"
)


def without_loose_thoughts(response: ModelResponse) -> ModelResponse:
    """Some chat templates write `<think>` themselves, so the reply has only the closing tag."""
    parts: list[ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, TextPart) and (found := _END_OF_THOUGHTS.search(part.content)):
            thoughts, text = part.content[: found.start()].strip(), part.content[found.end() :].strip()
            parts += [ThinkingPart(thoughts)] * bool(thoughts) + [TextPart(text)] * bool(text)
        else:
            parts.append(part)
    return replace(response, parts=parts)


def is_written_call(text: str, tools: Iterable[str]) -> bool:
    """Whether the text is a tool call that the server has not taken for one."""
    name = f"(?:{'|'.join(map(re.escape, tools))})"
    bare = re.sub(r"```\w*", "", text).strip()
    as_json = rf'"(name|tool|function|action)"\s*:\s*"{name}"'
    return bool(
        (_CALL_MARKUP.search(text) and re.search(name, text))
        or (bare.endswith(("}", "]")) and re.search(as_json, bare))
        or re.search(rf"^\[?{name}\s*[({{].*[)}}]\]?\Z", bare, re.MULTILINE | re.DOTALL)
        or re.fullmatch(rf"\W*(?=\w+_){name}\W*", bare)
    )
