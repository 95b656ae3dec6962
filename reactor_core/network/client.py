"""An HTTP client for requests that the daemon makes for an agent."""

import socket
from collections.abc import Mapping

from aiohttp import ThreadedResolver
from aiohttp.abc import AbstractResolver, ResolveResult

from reactor_core.http import HttpClient, Reply
from reactor_core.http.address import Address
from reactor_core.http.failures import ConnectFailed
from reactor_core.http.reply import Listener
from reactor_core.http.transport import Transport
from reactor_core.limits import Limits
from reactor_core.network.policy import HostPolicy


class RestrictedClient(HttpClient):
    """Raises `HostRefused` for a request or a redirect that the policy does not allow."""

    def __init__(self, limits: Limits, policy: HostPolicy) -> None:
        super().__init__(limits)
        self._policy = policy

    def _build_transport(self) -> Transport:
        return _RestrictedTransport(self._limits.body_size, self._policy)


class _RestrictedTransport(Transport):
    def __init__(self, body_size: int, policy: HostPolicy) -> None:
        self._checked = _CheckedAddresses()
        super().__init__(body_size, self._checked)
        self._policy = policy

    async def exchange(
        self,
        method: str,
        address: Address,
        headers: Mapping[str, str],
        body: bytes | None,
        started: float,
        listener: Listener | None,
    ) -> Reply:
        url = address.url
        host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
        self._policy.check_name(host, port)
        try:
            direct = address.proxy(self._proxies) is None
            self._checked.addresses = await self._policy.resolve(host, port) if direct else None
        except socket.gaierror:
            raise ConnectFailed(f"cannot connect to {address.name}: the name does not resolve") from None
        return await super().exchange(method, address, headers, body, started, listener)


class _CheckedAddresses(AbstractResolver):
    """Answers with the addresses that were checked for the request under way."""

    addresses: list[str] | None = None
    """None if the request goes to the owner's proxy."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if self.addresses is None:
            return await ThreadedResolver().resolve(host, port, family)
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self.addresses
        ]

    async def close(self) -> None:
        pass
