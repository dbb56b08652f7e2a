"""Host, origin and token checks."""

import ipaddress
import secrets
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_host(headers: Headers, token: str | None) -> None:
    """Prevent DNS rebinding: without a `token`, raise HTTPException 403 unless the Host header is a loopback name."""
    if token:
        return
    try:
        hostname = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        hostname = ""
    if not is_loopback(hostname):
        raise HTTPException(HTTPStatus.FORBIDDEN, "without a token, the Host header must be localhost or 127.0.0.1")


def authorize_request(headers: Headers, token: str | None) -> None:
    """Raise HTTPException 403 for a foreign host or a cross-origin request, and 401 for a missing or wrong token."""
    check_host(headers, token)
    if _is_cross_origin(headers):
        raise HTTPException(HTTPStatus.FORBIDDEN, "cross-origin requests are not allowed")
    if not token:
        return
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    # Starlette decodes header bytes as Latin-1. Clients send the token as UTF-8.
    is_valid = secrets.compare_digest(credentials.encode("latin-1"), token.encode(errors="surrogateescape"))
    if scheme.lower() != "bearer" or not is_valid:
        message = "missing or incorrect token; send the header Authorization: Bearer TOKEN"
        raise HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})


def _is_cross_origin(headers: Headers) -> bool:
    # Browsers set these two headers, and scripts cannot change them. Other clients send neither.
    if fetch_site := headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")  # "none" is a URL entered in the address bar
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
