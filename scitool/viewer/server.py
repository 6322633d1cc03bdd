"""The page's server. It listens on loopback, and has no route to any file but its own page's.

Every path starts with a random token, so that other users of the machine cannot open the page. The token is not kept
in a cookie, because a browser would send that to every other port of the same host.
"""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scitool.core.errors import ScitoolError

_USUAL_PORT = 8765
_SHUTDOWN_SECONDS = 0.5
_HOSTS = ("127.0.0.1", "localhost", "::1")
_PAGE = Path(__file__).with_name("page")
# Not from `mimetypes`, which on Windows asks a registry that may call JavaScript plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _guard(token: str) -> Middleware:
    """Return the check that each request passes: it must name this machine, and have the token."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at this machine, so other names are refused. A tunnel's port may differ.
        name, _, port = request.headers.get("Host", "").rpartition(":")
        if (name if port.isdecimal() else request.headers.get("Host", "")).strip("[]").lower() not in _HOSTS:
            raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1.")
        given = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that scitool printed. It ends in a token.")
        if request.path == f"/{token}":
            raise web.HTTPFound(f"/{token}/")
        try:
            response = await handler(request)
        except ScitoolError as error:
            response = web.json_response({"error": str(error)}, status=409)
        response.headers.update(_HEADERS)
        return response

    return guard


class _OpenPages:
    """Each open page holds a WebSocket. A message on it tells a normal finish from a server that has died."""

    def __init__(self) -> None:
        self._sockets: set[web.WebSocketResponse] = set()

    async def hold(self, request: web.Request) -> web.WebSocketResponse:
        connection = web.WebSocketResponse(timeout=_SHUTDOWN_SECONDS)
        await connection.prepare(request)
        self._sockets.add(connection)
        async for _ in connection:
            pass
        self._sockets.discard(connection)
        return connection

    async def tell(self, message: str) -> None:
        await asyncio.gather(*(each.send_str(message) for each in self._sockets), return_exceptions=True)


def _page_route(url: str, file: Path) -> web.RouteDef:
    content = file.read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_TYPES[file.suffix], charset="utf-8")

    return web.get(url, send)


def _listener(port: int | None) -> socket.socket:
    for each in (_USUAL_PORT, 0) if port is None else (port,):
        try:
            return socket.create_server(("127.0.0.1", each))
        except OSError as error:
            reason = error.strerror
    raise ScitoolError(f"Port {port} cannot be used: {reason}. Give another --port, or leave it out.")


@contextmanager
def serving(routes: Iterable[web.RouteDef], port: int | None, last_words: Callable[[], str]) -> Iterator[str]:
    """Serve the page and these routes on another thread, and yield the page's whole address.

    If the block ends with no error, every open page is shown the text of `last_words`.
    """
    token, pages = secrets.token_hex(24), _OpenPages()
    app = web.Application(middlewares=[_guard(token)])
    files = [_page_route(f"/{file.name}", file) for file in _PAGE.iterdir() if file.suffix in _TYPES]
    for route in (_page_route("/", _PAGE / "index.html"), web.get("/api/end", pages.hold), *files, *routes):
        app.router.add_get(f"/{token}{route.path}", route.handler)
    runner, loop = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    with _listener(port) as listener:
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
            asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
            asyncio.run_coroutine_threadsafe(pages.tell(last_words()), loop).result()
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
