"""The keys of the `http-poll` source."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, PlainSerializer, model_validator

from reactor_core.errors import InvalidInput
from reactor_core.fields import Method, PlainText, PositiveDuration, Text, one_or_all, one_or_many
from reactor_core.templates import JsonTemplate, Template
from reactor_core.templates.url import check_url
from sources.encoding import Encoding
from sources.http_poll.pages import checked_selector
from sources.poll import Poll
from sources.templating import ENV_ONLY
from sources.text_format import Format, Separator, check_format


def _checked_urls(urls: tuple[str, ...]) -> tuple[str, ...]:
    if not urls:
        raise InvalidInput("give a URL, or a list of URLs")
    if len(set(urls)) < len(urls):
        raise InvalidInput("a URL is in this list twice, so its items would be too; remove one")
    return urls


class HttpPollKeys(Poll):
    """What to request, and how to read the reply."""

    url: Annotated[
        tuple[Annotated[Text, ENV_ONLY, AfterValidator(check_url)], ...],
        AfterValidator(_checked_urls),
        one_or_many(str),
        PlainSerializer(one_or_all),
        Field(description="A URL, or a list of URLs whose lists are joined"),
    ]
    method: Method | None = None
    headers: Annotated[dict[PlainText, Template], ENV_ONLY] = Field(default_factory=dict)
    body: Annotated[JsonTemplate, ENV_ONLY] = Field(None, alias="json")
    timeout: PositiveDuration = 30
    select: Annotated[PlainText, AfterValidator(checked_selector)] | None = None
    each: bool = False
    encoding: Encoding = None
    format: Format = None
    separator: Separator = None
    pages: int = Field(1, ge=1, le=1000, description="Follows Link: rel=next up to this many pages")

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.each and self.select is None:
            raise InvalidInput('"each" lists the elements that "select" matches; add "select"')
        check_format(self.format, self.separator, select=self.select)
        if self.pages > 1 and self.select and not self.each:
            raise InvalidInput('"pages" joins lists, and "select" alone gives text; add "each: true"')
        if len(self.url) > 1 and self.select and not self.each:
            raise InvalidInput('several URLs are joined as lists, and "select" gives text; add "each: true"')
        if self.pages > 1 and (self.body is not None or self.method not in (None, "GET")):
            raise InvalidInput('"pages" follows links with GET, so it takes no "json" and no other "method"')
        return self


def without_login(template: str) -> str:
    scheme, mark, rest = template.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}{mark}{host.rpartition('@')[2]}{slash}{path}"
