"""OAuth 2's grant for a program that acts for itself (RFC 6749, section 4.4)."""

import json
import re
from base64 import b64encode
from contextlib import suppress
from typing import Literal
from urllib.parse import quote_plus, urlencode

from semel.core.options import checked
from semel.core.secrets import secret

_TOKEN = re.compile("[ -~]+")


class TokenRequest:
    """What to POST for a token, and how to read the reply. Sending it, and keeping the token, are the caller's."""

    @checked
    def __init__(
        self,
        *,
        client_id: str,
        client_secret: str,
        scope: str | None = None,
        audience: str | None = None,
        credentials_in: Literal["header", "body"] = "header",
    ) -> None:
        secret(client_secret)
        self.headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
        asked = {"grant_type": "client_credentials", "scope": scope, "audience": audience}
        form = {name: value for name, value in asked.items() if value}
        if credentials_in == "header":
            pair = f"{quote_plus(client_id)}:{quote_plus(client_secret)}"
            self.headers["authorization"] = f"Basic {secret(b64encode(pair.encode()).decode())}"
        else:
            form |= {"client_id": client_id, "client_secret": client_secret}
        self.body = urlencode(form).encode()

    def granted(self, reply: bytes) -> tuple[str, float | None] | None:
        """The token in the body of a 200, and the seconds that it lasts if that is told. None if it has none to use."""
        with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            # A token is ASCII, so another field's charset does not matter.
            grant = json.loads(reply.decode(json.detect_encoding(reply), "replace"))
            token, lifetime = grant["access_token"].strip(), grant.get("expires_in")
            if _TOKEN.fullmatch(token):
                return secret(token), float(lifetime) if lifetime else None
        return None
