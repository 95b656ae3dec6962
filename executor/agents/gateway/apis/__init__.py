"""The protocols that the gateway speaks. Each is one description in a file of its own."""

from enum import Enum

from executor.agents.gateway.apis.chat import ChatApi
from executor.agents.gateway.apis.gemini import GeminiApi
from executor.agents.gateway.apis.messages import MessagesApi
from executor.agents.gateway.apis.responses import ResponsesApi


class Api(Enum):
    """A protocol that an agent speaks with its model."""

    MESSAGES = MessagesApi()
    RESPONSES = ResponsesApi()
    CHAT = ChatApi()
    GEMINI = GeminiApi()
