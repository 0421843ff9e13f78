"""Who may talk to the viewer: no other site, and beyond loopback only a holder of the token."""

import hashlib
import secrets
from urllib.parse import urlencode, urlsplit

from flask import Flask, redirect, request
from werkzeug.wrappers import Response

LOOPBACK = ("127.0.0.1", "localhost")
_COOKIE = "agmr"
_HEADERS = {
    # Dash and its components need inline scripts and styles. Nothing may come from another host, or frame a page.
    "Content-Security-Policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'; form-action 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(server: Flask, token: str | None) -> None:
    """With no token, only loopback's own names are served: a site could point its name at this address."""
    pass_ = token and hashlib.sha256(token.encode()).hexdigest()

    def admit() -> Response | None:
        if not pass_ and urlsplit(f"//{request.host}").hostname not in LOOPBACK:
            return _refusal(400, "This viewer answers only to 127.0.0.1 and localhost.")
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
        foreign = urlsplit(origin).netloc != request.host if origin else site not in (None, "same-origin")
        if request.method not in ("GET", "HEAD") and foreign:
            return _refusal(403, "Requests from another site are refused.")
        if not pass_:
            return None
        if "token" in request.args and _same(hashlib.sha256(request.args["token"].encode()).hexdigest(), pass_):
            # The token leaves the address bar, so that a copied link does not carry it.
            response = redirect(f"/?{urlencode({k: v for k, v in request.args.items() if k != 'token'})}")
            response.set_cookie(_COOKIE, pass_, httponly=True, samesite="Lax")
            return response
        if _same(request.cookies.get(_COOKIE, ""), pass_):
            return None
        return _refusal(401, "This viewer needs its token: add ?token=... to the address.")

    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    server.before_request_funcs.setdefault(None, []).insert(0, admit)
    server.after_request(add_headers)


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(), expected.encode())


def _refusal(status: int, text: str) -> Response:
    return Response(text, status, mimetype="text/plain")
