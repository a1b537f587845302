"""Feeds for a `Receiver` to serve."""

import hashlib
from xml.sax.saxutils import escape

from aiohttp import web


def rss(*items):
    """Each item is a guid, or a dict of elements."""
    items = [{"guid": item, "title": item} if isinstance(item, str) else item for item in items]
    elements = ["".join(f"<{name}>{escape(text)}</{name}>" for name, text in item.items()) for item in items]
    body = "".join(f"<item>{each}</item>" for each in elements)
    return f'<?xml version="1.0"?><rss version="2.0"><channel><title>News</title>{body}</channel></rss>'.encode()


def conditional(request, document):
    tag = f'"{hashlib.sha256(document).hexdigest()}"'
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304)
    return web.Response(body=document, content_type="application/rss+xml", headers={"ETag": tag})
