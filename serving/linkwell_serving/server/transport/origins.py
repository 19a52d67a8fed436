"""Lets the web pages of some other origins call the server (CORS)."""

from collections.abc import Container

from aiohttp import web

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}


def cross_origin_headers(request: web.Request, allowed: Container[str]) -> dict[str, str]:
    """Never with credentials, so a browser lends a page no certificate or cookie of its user's."""
    origin = request.headers.get("Origin")
    if origin is None or not (origin in allowed or "*" in allowed):
        return {"Vary": "Origin"}
    headers = {"Vary": "Origin", "Access-Control-Allow-Origin": origin}
    return headers | _PREFLIGHT if request.method == "OPTIONS" else headers


async def preflight(request: web.Request) -> web.Response:
    return web.Response(status=204)
