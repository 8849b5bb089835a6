"""A Redis that the user names with --redis-url."""

from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis

from ..common.errors import DrqnError, describe
from .store import connect


def check_server(url: str) -> int | None:
    """Refuse a Redis that cannot hold a run. Returns its free bytes, if it has a limit."""
    try:
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2] or parts.path
        client = connect(url, timeout=3, retries=0)
    except ValueError:
        raise DrqnError(
            "--redis-url must look like redis://:PASSWORD@HOST:PORT, rediss://… or unix:///PATH."
        ) from None
    try:
        with client:
            memory = client.info("memory")
    except (redis.RedisError, TypeError) as error:  # the latter from an unknown option in the URL
        raise DrqnError(f"Could not use Redis at {place} ({describe(error)}).") from None
    if (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
        raise DrqnError(
            f"Redis at {place} has maxmemory-policy {policy}, which would silently drop replay; "
            "set it to noeviction."
        )
    limit = memory.get("maxmemory") or memory.get("total_system_memory")
    return limit - memory["used_memory"] if limit else None


def is_local(url: str) -> bool:
    """Whether only this machine can reach it."""
    host = urlsplit(url).hostname or "localhost"
    return host in ("localhost", "::1") or host.startswith("127.")


def portable(url: str) -> str:
    """With the file of `ssl_ca_certs` written into it, since other machines do not have that."""
    place, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if not (authority := options.pop("ssl_ca_certs", None)):
        return url
    options["ssl_ca_data"] = Path(authority).read_text("ascii", "ignore")
    return f"{place}?{urlencode(options)}"
