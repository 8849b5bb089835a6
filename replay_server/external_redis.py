"""A Redis that the user names with --redis-url."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis

from ..common.errors import DrqnError, describe
from .store import Address, Key, Store

OLDEST = 5  # release of Redis: the first with streams


def check_server(url: str, run_id: str = "") -> int | None:
    """The bytes that a Redis has for a run, if known. One that cannot hold a run is refused.

    They include the keys that this run left there, which it is about to clear.
    """
    try:
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2] or parts.path
        store = Store(Address(url, run_id), timeout=3, retries=0)
    except ValueError:
        raise DrqnError(
            "--redis-url must look like redis://:PASSWORD@HOST:PORT, rediss://… or unix:///PATH."
        ) from None
    try:
        with store.redis as client:
            memory, server = client.info("memory"), client.info("server")
            _check_kind(place, server)
            keys = filter(client.exists, map(store.key, Key))
            left = sum(client.memory_usage(key, samples=0) or 0 for key in keys)
    except (redis.RedisError, TypeError) as error:  # the latter from an unknown option in the URL
        raise DrqnError(f"Could not use Redis at {place} ({describe(error)}).") from None
    if (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
        raise DrqnError(
            f"Redis at {place} has maxmemory-policy {policy}, which would silently drop replay; "
            "set it to noeviction."
        )
    limit = memory.get("maxmemory") or memory.get("total_system_memory")
    return max(1, limit - memory["used_memory"] + left) if limit else None


def _check_kind(place: str, server: dict[str, Any]) -> None:
    if (mode := server.get("redis_mode", server.get("server_mode"))) in ("cluster", "sentinel"):
        raise DrqnError(f"Redis at {place} runs in {mode} mode, and drqn needs a single server.")
    if int((release := str(server.get("redis_version", OLDEST))).partition(".")[0]) < OLDEST:
        raise DrqnError(f"Redis at {place} is release {release}, and drqn needs {OLDEST} or later.")


def is_local(url: str) -> bool:
    """Whether only this machine can reach it."""
    host = urlsplit(url).hostname or "localhost"
    return host in ("localhost", "::1") or host.startswith("127.")


def portable(url: str) -> str:
    """The URL with the file of `ssl_ca_certs` written into it, as other machines lack that."""
    place, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if not (authority := options.pop("ssl_ca_certs", None)):
        return url
    options["ssl_ca_data"] = Path(authority).read_text("ascii", "ignore")
    return f"{place}?{urlencode(options)}"
