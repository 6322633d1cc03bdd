"""The server. It listens on loopback, answers only to that name, and has no route to any file but its own page's."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from scitool.core.errors import ScitoolError

_USUAL_PORT = 8765
_HOSTS = ("127.0.0.1", "localhost", "::1")
_PAGE = Path(__file__).with_name("page")
# Not from `mimetypes`, which on Windows asks a registry that may call JavaScript plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can point its own name at this machine, so any other name is refused. A tunnel's port may differ."""
    name, _, port = request.headers.get("Host", "").rpartition(":")
    if (name if port.isdecimal() else request.headers.get("Host", "")).strip("[]").lower() not in _HOSTS:
        raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1.")
    try:
        response = await handler(request)
    except ScitoolError as error:
        response = web.json_response({"error": str(error)}, status=409)
    response.headers.update(_HEADERS)
    return response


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
def serving(routes: Iterable[web.RouteDef], port: int | None) -> Iterator[str]:
    """On a thread of its own. Yields the page's address."""
    app = web.Application(middlewares=[_guard])
    files = [_page_route(f"/{file.name}", file) for file in _PAGE.iterdir() if file.suffix in _TYPES]
    app.add_routes([_page_route("/", _PAGE / "index.html"), *files, *routes])
    runner, loop = web.AppRunner(app, access_log=None, shutdown_timeout=0.5), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    with _listener(port) as listener:
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
            asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
