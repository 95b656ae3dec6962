"""Upper bounds and estimates of a model request's input tokens, known before it is sent."""

import re
import unicodedata

SERVER_OVERHEAD_TOKENS = 1024
"""Tokens allowed for what a server adds unseen: its chat template, and its instructions on calling tools."""

_LIKELY_TOKEN = re.compile(
    r"[A-Z]?[a-z]{1,7}|[A-Z]{1,2}|[\u0080-\u07ff]{1,2}|[!-/:-@\[-`{-~]{1,2}|\s{2,12}|[^ ]"
)


def token_estimate(text: str) -> int:
    """About how many tokens the text is. Digits, signs and hashes make far more than prose does."""
    return len(_LIKELY_TOKEN.findall(text))


def text_bound(text: str) -> int:
    """The most tokens that text can become, since every token covers at least one byte."""
    if text.isascii():
        return len(text)
    # Some tokenizers normalise first, which can make one character eighteen.
    return max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKC", text)))


def input_bound(body: bytes) -> int:
    """The most input tokens that a JSON request of text and tools can be billed for."""
    return text_bound(body.decode(errors="replace")) + SERVER_OVERHEAD_TOKENS
