"""Post webhooks as their senders do."""

import hmac
import time
from base64 import b64decode, b64encode
from http.client import HTTPConnection

from semel.broker.ports import HOST
from tests.support.waiting import until

SECRET = "whsec_" + b64encode(b"a secret for the tests alone").decode()


def signed(scheme, body, secret=SECRET, at=None):
    """The headers."""
    at = int(time.time()) if at is None else at
    if scheme == "standard":
        digest = hmac.digest(b64decode(secret.removeprefix("whsec_")), f"msg_1.{at}.".encode() + body, "sha256")
        signature = f"v1a,AAAA v1,AAAA v1,{b64encode(digest).decode()}"
        return {"webhook-id": "msg_1", "webhook-timestamp": str(at), "webhook-signature": signature}
    if scheme == "stripe":
        digest = hmac.digest(secret.encode(), f"{at}.".encode() + body, "sha256")
        return {"Stripe-Signature": f"t={at},v1=00,v1={digest.hex()},v0=00"}
    digest = hmac.digest(secret.encode(), body, "sha256")
    return {
        "github": {"X-Hub-Signature-256": f"sha256={digest.hex()}"},
        "shopify": {"X-Shopify-Hmac-Sha256": b64encode(digest).decode()},
        "token": {"Authorization": f"Bearer {secret}"},
    }[scheme]


def deliver(port, path, body, scheme):
    """Post until the worker takes it."""

    def status():
        connection = HTTPConnection(HOST, port, timeout=30)
        try:
            connection.request("POST", path, body, signed(scheme, body) | {"Content-Type": "application/json"})
            code = connection.getresponse().status
        except ConnectionError:
            return None
        finally:
            connection.close()
        return None if code == 503 else code

    assert until(status) == 200
