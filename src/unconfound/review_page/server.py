"""The review's server. Any web page can send a request to loopback, so each must show the token, host and origin."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from unconfound.errors import InputError, StorageError
from unconfound.evaluation.assessment import Assessment
from unconfound.report.page import filled
from unconfound.review_page.session import Session
from unconfound.review_page.steps import Step

_LOOPBACK = "127.0.0.1"
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}


class _Sent(msgspec.Struct, forbid_unknown_fields=True):
    step: Step
    seen: int  # the steps that the page knew of


def listening(port: int) -> socket.socket:
    """Open a port on loopback, or any free one for 0."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another --port, or leave it out.") from error


class Server:
    """Serves one review until it is finished. Requests are handled one at a time, in the calling thread."""

    def __init__(self, session: Session, listener: socket.socket, publish: Callable[[], Assessment], out: Path) -> None:
        self._session, self._listener, self._publish, self._out = session, listener, publish, out
        self._published: Assessment | None = None
        self._token = secrets.token_urlsafe()
        port = listener.getsockname()[1]
        self._hosts = f"{_LOOPBACK}:{port}", f"localhost:{port}"
        self.address = f"http://{self._hosts[0]}/?token={self._token}"
        routes = [
            self._route("GET", "/", lambda *_: HTMLResponse(filled("review.html", places=session.scene.places))),
            self._route("GET", "/state", lambda *_: JSONResponse(session.state())),
            self._route("GET", "/cluster/{number:int}", self._cluster),
            self._route("GET", "/row/{position:int}", self._row),
            self._route("POST", "/step", self._step),
            self._route("POST", "/finish", self._finish),
        ]
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, access_log=False, lifespan="off", ws="none")
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> Assessment | None:
        """Serve until the page's "Finish", and return the audit of the new result, or None if stopped before."""
        with suppress(KeyboardInterrupt):
            self._uvicorn.run([self._listener])
        return self._published

    def _route(self, method: str, path: str, respond: Callable[[dict[str, Any], bytes], Response]) -> Route:
        async def endpoint(request: Request) -> Response:
            if not self._is_allowed(request):
                return _refusal("Open the whole address that `unconfound review` printed when it last started.", 403)
            body = await request.body()
            if self._uvicorn.should_exit:
                return _refusal("This review has ended.", 409)
            try:
                response = respond(request.path_params, body)
            except (InputError, msgspec.DecodeError, UnicodeError) as error:
                return _refusal(str(error), 400)
            except (OSError, StorageError) as error:
                return _refusal(f"That could not be written ({error}). Free some space, and try again.", 500)
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint, methods=[method])

    def _is_allowed(self, request: Request) -> bool:
        host = request.headers.get("host")
        return (
            host in self._hosts
            and request.headers.get("origin", f"http://{host}") == f"http://{host}"
            and secrets.compare_digest(request.query_params.get("token", "").encode(), self._token.encode())
        )

    def _cluster(self, path: dict[str, Any], _: bytes) -> Response:
        return JSONResponse(self._session.cluster(path["number"]))

    def _row(self, path: dict[str, Any], _: bytes) -> Response:
        return JSONResponse(self._session.scene.of_row(path["position"]))

    def _step(self, _: dict[str, Any], body: bytes) -> Response:
        sent = msgspec.json.decode(body, type=_Sent)
        return JSONResponse(self._session.take(sent.step, sent.seen))

    def _finish(self, *_: object) -> Response:
        self._published = self._publish()
        self._uvicorn.should_exit = True
        return JSONResponse({"verdict": self._published.verdict.headline, "out": str(self._out)})


def _refusal(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status, _HEADERS)
