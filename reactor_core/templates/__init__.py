"""Templates. Event text stays text wherever it lands, and is never rendered twice."""

from reactor_core.templates.fields import (
    CommandLine,
    JsonTemplate,
    PromptTemplate,
    Template,
    UrlTemplate,
)
from reactor_core.templates.render import (
    render_header,
    render_json,
    render_prompt,
    render_text,
    uses,
    variables,
)
from reactor_core.templates.shell import render_command, render_shell
from reactor_core.templates.url import render_url
from reactor_core.templates.values import Scope, env_scope, masked_env

__all__ = [
    "CommandLine",
    "JsonTemplate",
    "PromptTemplate",
    "Scope",
    "Template",
    "UrlTemplate",
    "env_scope",
    "masked_env",
    "render_command",
    "render_header",
    "render_json",
    "render_prompt",
    "render_shell",
    "render_text",
    "render_url",
    "uses",
    "variables",
]
