"""Templates that need Jinja: parsed when the rule loads, compiled when first rendered."""

from collections.abc import Sequence
from functools import cached_property

import jinja2
from jinja2 import nodes

from reactor_core.errors import Failure, InvalidInput, Repairable
from reactor_core.parsing.json_text import clip
from reactor_core.templates.analysis import Analysis
from reactor_core.templates.rewriting import Rewriter
from reactor_core.templates.runtime import SANDBOX, Rendering, current
from reactor_core.templates.values import Piece, Scope


class JinjaTemplate:
    """A template that needs Jinja. It keeps no syntax tree, as thousands of those take megabytes."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            tree = SANDBOX.parse(text)
            analysis = Analysis(tree)
            self._shapes = analysis.shapes()
        except jinja2.TemplateSyntaxError as error:
            raise _malformed(error, text) from None
        except (RecursionError, ValueError) as error:
            if isinstance(error, InvalidInput):
                raise
            raise InvalidInput("this template is too deeply nested or holds too long a number") from None
        self.variables = analysis.variables
        match tree.body:
            case [nodes.Output(nodes=[only])]:
                self.is_one_placeholder = not isinstance(only, nodes.TemplateData)
            case _:
                self.is_one_placeholder = False

    def shapes(self) -> Sequence[Sequence[Piece]]:
        return self._shapes

    def pieces(self, scope: Scope) -> list[Piece]:
        rendering = Rendering()
        token = current.set(rendering)
        try:
            # The rewritten template writes to `rendering`, and gives no text.
            self._compiled.render({name: scope[name] for name in self.variables if name in scope})
        except Failure:
            raise
        except jinja2.UndefinedError as error:
            raise Repairable(str(error)) from None
        except Exception as error:
            # A filter given a value that it did not expect may raise anything.
            raise Repairable(
                f"the template {clip(self._text, 80)!r} failed: {clip(str(error), 200)}"
            ) from None
        finally:
            current.reset(token)
        return rendering.pieces

    @cached_property
    def _compiled(self) -> jinja2.Template:
        tree = Rewriter(Analysis(SANDBOX.parse(self._text))).visit(SANDBOX.parse(self._text))
        return SANDBOX.from_string(tree.set_lineno(1, override=True).set_environment(SANDBOX))


def _malformed(error: jinja2.TemplateSyntaxError, text: str) -> InvalidInput:
    line = f" in its line {error.lineno}" if "\n" in text.strip() else ""
    return InvalidInput(
        f"the template is malformed{line}: {(error.message or '').rstrip('.')}; "
        "for braces meant as text, put {% raw %} and {% endraw %} around them"
    )
