"""Post one digest to the `notify` URL."""

import os

import aiohttp
from yarl import URL

from semel.clients.waits import retry_after
from semel.core import http
from semel.core.errors import SemelError
from semel.core.json import dumps
from semel.core.notices import Digest
from semel.core.notify import Notify

#: Less than a rebalance waits for a worker.
_TIMEOUT = 10.0


class Undelivered(SemelError):
    def __init__(self, cause: str, after: float = 0) -> None:
        super().__init__(f"The `notify` receiver {cause}, so notices wait")
        #: How many seconds the receiver asked to be left alone.
        self.after = after


async def post(notify: Notify, digest: Digest) -> None:
    """Raises `Undelivered`, which never names the URL, as aiohttp's own errors do."""
    body = dumps({"text": digest.text} | ({} if notify.text_only else digest.fields))
    headers = [*notify.headers, ("Idempotency-Key", digest.key)]
    try:
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(_TIMEOUT), headers={"Content-Type": "application/json"}, **http.CLIENT
            ) as session,
            session.post(notify.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status, after = response.status, retry_after(response.headers)
    except TimeoutError:
        raise Undelivered(f"did not answer in {_TIMEOUT:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        known = isinstance(error, OSError) and not isinstance(error, aiohttp.ClientSSLError) and error.errno
        cause = os.strerror(known) if known and known > 0 else type(error).__name__
        raise Undelivered(f"cannot be reached ({cause})") from None
    if 300 <= status < 400 and "Location" in response.headers:
        # A chat webhook's path is its password, and a redirect tends to repeat it.
        url = URL(notify.url)
        place = http.destination(url, response.headers["Location"], {*url.parts, *url.query.values()})
        raise Undelivered(f"answered {status} with a redirect to {place}. That is not followed")
    if not 200 <= status < 300:
        raise Undelivered(f"answered {status}", after or 0)
