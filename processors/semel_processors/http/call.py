"""What all HTTP steps do: build a request from an event, send it, and report how it ended."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import Any

from yarl import URL

from semel import ConfigError, Event, Reject, Retry, SemelError, Unavailable
from semel.steps import Context, Step, as_json, dumps, preparing, retry_after, trace_headers
from semel_processors.bodies import Body, body_reader
from semel_processors.excerpts import Excerpts
from semel_processors.http.auth import auth_from
from semel_processors.http.client import Client, Reply
from semel_processors.http.forms import form_bytes
from semel_processors.http.headers import Headers, credentials
from semel_processors.http.outages import Outages
from semel_processors.http.outcomes import Outcome, Unknown, outcome
from semel_processors.http.url import Url
from semel_processors.numbers import number

_LARGEST_RESULT = 64 * 1024


class HttpCall(Step):
    method: str

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None,
        auth: Mapping[str, Any] | None,
        own_headers: Mapping[str, Callable[[Event], str]],
        body: Body | None = None,
        form: Body | None = None,
    ) -> None:
        if body is not None and form is not None:
            raise ConfigError("body and form are both set. Keep body to send JSON, or form to send a form.")
        self._excerpts = Excerpts()
        self._url = Url(url, "url", self._excerpts)
        self._auth = auth_from(auth, self._url, self._excerpts)
        self._own_headers = own_headers
        taken = {*own_headers, "authorization"} if self._auth else {*own_headers}
        self._headers = Headers(headers or {}, taken, self._excerpts)
        self._is_form = form is not None
        self._content = body_reader(form, "form") if self._is_form else body_reader(body, "body")
        self._outages = Outages()
        self._client: Client | None = None

    async def open(self, context: Context) -> None:
        # A server may close an idle connection just as it is reused. That looks like a lost reply, and
        # would leave an unsafe call in doubt for nothing.
        self._client = Client(context, reuse=self.kind != "unsafe")

    async def close(self) -> None:
        if self._auth:
            await self._auth.close()
        if self._client:
            await self._client.close()
        self._client = None

    def preview(self, event: Event) -> str:
        _, _, body = self._request(event)
        content = "" if body is None else f" with {len(body)} bytes of {'form' if self._is_form else 'JSON'}"
        return f"would send {self.method} to {self._url.describe(event)}{content}"

    async def run(self, event: Event) -> Any:
        with preparing():
            url, headers, body = self._request(event)
        headers |= trace_headers(event, headers)
        reply = await self._send(url, headers, body)
        ended = self._outcome(reply)
        if ended == "done":
            self._outages.succeeded(event)
            return _result(reply.body) if reply.status < 300 else None
        if ended == "outage":
            ended = "unavailable" if self._outages.explain(event) else "unknown"
        message = self._account(url, headers, reply)
        if ended == "reject":
            raise Reject(message)
        raised = Retry if ended == "retry" else Unavailable if ended == "unavailable" else Unknown
        raise raised(message, after=retry_after(reply.headers))

    def _account(self, url: URL, headers: Mapping[str, str], reply: Reply) -> str:
        message = f"{self.method} to {self._url.host} answered {reply.status}"
        private = [*url.query.values(), *credentials(headers)]
        if 300 <= reply.status < 400:
            if location := reply.headers.get("Location"):
                message += f" with a redirect to {self._excerpts.destination(url, location, private)}"
            return f"{message}. Redirects are not followed: check the URL and the credentials."
        private += [url.raw_path_qs, url.raw_query_string]
        return (
            f"{message}: {self._excerpts.of(reply.body.decode(errors='replace'), private)}" if reply.body else message
        )

    def _outcome(self, reply: Reply) -> Outcome:
        if reply.status == 401 and self._headers.credentials_vary and not self._auth:
            return "reject"  # one event's wrong token must not pause the others
        return outcome(self.kind, reply.status, reply.headers)

    def _request(self, event: Event) -> tuple[URL, dict[str, str], bytes | None]:
        url = self._url.render(event)
        headers = self._headers.render(event) | {name: get(event) for name, get in self._own_headers.items()}
        if self.method == "DELETE":
            return url, headers, None
        content = self._content(event)
        if self.kind == "keyed":
            content = _in_order(as_json(content))
        if self._is_form:
            return url, {"content-type": "application/x-www-form-urlencoded"} | headers, form_bytes(content)
        return url, {"content-type": "application/json"} | headers, dumps(content)

    async def _send(self, url: URL, headers: dict[str, str], body: bytes | None) -> Reply:
        if (client := self._client) is None:
            raise SemelError("This step is not open. Call open() before run().")
        deadline = asyncio.get_running_loop().time() + client.timeout
        if self._auth:
            headers["authorization"] = await self._auth.header(client)
        reply = await client.send(self.method, url, headers, body, deadline)
        if reply.status == 401 and self._auth and self._auth.refused(headers["authorization"]):
            headers["authorization"] = await self._auth.header(client)
            reply = await client.send(self.method, url, headers, body, deadline)
        return reply


def _in_order(value: Any) -> Any:
    """Copies of an event may order their members differently, and one key must go with the same bytes."""
    if isinstance(value, dict):
        return {name: _in_order(value[name]) for name in sorted(value, key=str)}
    return [_in_order(item) for item in value] if isinstance(value, list | tuple) else value


def _result(body: bytes) -> Any:
    """The reply's JSON if a result can hold it. The effect has happened, so nothing here may raise."""
    try:
        result = json.loads(body, parse_float=number) if body else None
        return result if len(dumps(result)) <= _LARGEST_RESULT else None
    except Exception:
        return None
