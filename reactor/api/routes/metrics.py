"""`/metrics`, for Prometheus."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator
from reactor.permissions.ownership import Role
from reactor.runtime import Runtime
from reactor_core.errors import Forbidden


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    async def metrics(request: Request) -> Response:
        if auth.identify(request).role not in (Role.OWNER, Role.AGENT):
            raise Forbidden("metrics need the owner's or an agent's token")
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

        from reactor.alerts.metrics import MetricsCollector

        events, _ = await runtime.reads.last_numbers()
        collector = MetricsCollector(
            runs=runtime.runs,
            registry=runtime.registry,
            feeds=runtime.feeds,
            journal=runtime.journal,
            counts=runtime.run_counts,
            events=events,
        )
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [Route("/metrics", metrics)]
