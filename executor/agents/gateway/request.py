"""An agent's model request, cut down to what can be bounded before it is sent."""

import re
from dataclasses import dataclass
from typing import Any

from executor.agents.gateway.apis.base import Body, ModelApi, only, unbounded
from executor.agents.token_bounds import input_bound
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_SEARCHING_MODEL = re.compile(r"search|:online")


class ModelRequest:
    """A request in any protocol, without the keys and the tools that the gateway does not pass on."""

    def __init__(self, api: ModelApi, sent: Json, model_in_path: str | None) -> None:
        if not isinstance(sent, dict) or not isinstance(sent.get(api.conversation_key), list | str):
            raise InvalidInput(f"the body is no request of {api.name}")
        model = model_in_path or sent.get("model")
        if not isinstance(model, str) or not model:
            raise InvalidInput("the request names no model")
        self.model = model
        self.body = only(sent, api.keys)
        self.has_tools = False
        """Side requests, such as for a title, have none."""
        self.server_tools: list[str] = []
        """Those that were taken out."""
        self._api = api
        self._state_keys = [key for key in api.state_keys if sent.get(key)]
        for holder in api.tool_holders(self.body):
            self._keep_client_tools(holder)

    def bounds(self, chosen_model: str) -> "Bounds":
        """Raises `InvalidInput` if the request's cost has no bound."""
        if self._state_keys:
            raise unbounded(f"what the server keeps under {self._state_keys[0]}")
        # Without the tool, the model would make up the results that such a request is for.
        if self.server_tools and not self.has_tools:
            raise unbounded(f"a tool that runs on the model's server ({', '.join(self.server_tools)})")
        if self.model != chosen_model and _SEARCHING_MODEL.search(self.model):
            raise unbounded(f"the searches of {self.model}")
        asked = self._api.asked_output(self.body)
        if asked is not None and (type(asked) is not int or asked < 1):
            raise InvalidInput("the cap on output must be a positive whole number")
        images: list[Json] = []
        text = dump(self._without_images(self.body, images))
        return Bounds(input_bound(text) + self._api.image_tokens * len(images), asked)

    def _keep_client_tools(self, holder: Body) -> None:
        tools = holder.get("tools") or []
        if not isinstance(tools, list):
            raise InvalidInput("tools must be a list")
        kept = list(filter(self._api.is_client_tool, tools))
        self.has_tools |= bool(kept)
        if len(kept) < len(tools):
            self.server_tools += [_kind_of(tool) for tool in tools if not self._api.is_client_tool(tool)]
            holder["tools"] = kept

    def _without_images(self, content: Any, images: list[Json]) -> Any:
        """Moves the images out of `content` into `images`. An image's size says nothing about its tokens."""
        if isinstance(content, list):
            return [self._without_images(part, images) for part in content]
        if not isinstance(content, dict):
            return content
        if self._api.is_image(content) and "role" not in content:
            images.append(content)
            return None
        inner = (key for key in self._api.content_keys if key in content)
        return content | {key: self._without_images(content[key], images) for key in inner}


@dataclass(frozen=True, slots=True)
class Bounds:
    """The most tokens that a request can read, and the most that the agent wants written."""

    input: int
    output: int | None


def _kind_of(tool: Json) -> str:
    return str(tool.get("type") or "+".join(tool)) if isinstance(tool, dict) else "unknown"
