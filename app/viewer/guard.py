"""Who may talk to the viewer: only a holder of its token, and no other site."""

import hashlib
import secrets
from datetime import timedelta
from urllib.parse import quote, urlencode, urlsplit

from flask import Flask, redirect, request
from werkzeug.wrappers import Response

LOOPBACK = ("127.0.0.1", "localhost")
_COOKIE_AGE = timedelta(days=400)  # the longest that browsers allow
_WAY_IN = (
    "This viewer needs its token. Open the address that agmr serve or agmr demo printed, which ends in ?token=...\n"
    "In Python it is agmr.serve(...).url. After that, this browser opens every link to the viewer.\n"
    "If someone else started the viewer, ask them for that address."
)
_HEADERS = {
    # Dash and its components need inline scripts and styles. Nothing may come from another host, or frame a page.
    "Content-Security-Policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'; form-action 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(server: Flask, token: str, local: bool) -> None:
    """A `local` viewer answers only to loopback's own names: a site could point its name at this address."""
    proof = _hashed(token)
    cookie = f"agmr-{_hashed(proof)[:8]}"  # a host's ports share their cookies, and its viewers may differ in token

    def admit() -> Response | None:
        if local and urlsplit(f"//{request.host}").hostname not in LOOPBACK:
            return _refusal(400, "This viewer answers only to 127.0.0.1 and localhost.")
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
        foreign = urlsplit(origin).netloc != request.host if origin else site not in (None, "same-origin")
        if request.method not in ("GET", "HEAD") and foreign:
            return _refusal(403, "Requests from another site are refused.")
        if _same(request.args.get("token", ""), token):
            # The token leaves the address bar, so that a copied link does not carry it.
            query = urlencode([(name, value) for name, value in request.args.items(multi=True) if name != "token"])
            response = redirect(quote(request.path) + (query and f"?{query}"))
            response.set_cookie(cookie, proof, _COOKIE_AGE, httponly=True, samesite="Lax")
            return response
        return None if _same(request.cookies.get(cookie, ""), proof) else _refusal(401, _WAY_IN)

    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    server.before_request_funcs.setdefault(None, []).insert(0, admit)
    server.after_request(add_headers)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(), expected.encode())


def _refusal(status: int, text: str) -> Response:
    return Response(text, status, mimetype="text/plain")
