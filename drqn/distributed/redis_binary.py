"""The redis-server program: the one on PATH, or conda-forge's build in the user's cache."""

import asyncio
import fcntl
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from platformdirs import user_cache_path

from ..common.errors import DrqnError, describe
from ..common.log import log
from ..replay_server.external_redis import OLDEST

INSTALL_SECONDS = 300


def _is_too_old(program: str) -> bool:
    said = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    return bool((release := re.search(rb" v=(\d+)", said)) and int(release[1]) < OLDEST)


def redis_server() -> str:
    if (on_path := shutil.which("redis-server")) and not _is_too_old(on_path):
        return on_path
    cache = user_cache_path("drqn")
    prefix = cache / "redis"
    complete = prefix / ".complete"  # a killed install leaves a folder without it
    if not complete.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / "redis.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # other runs may be starting too
                if not complete.exists():
                    _install(prefix)
                    complete.touch()
        except Exception as error:  # rattler's errors share no base class
            raise DrqnError(
                f"Could not install Redis from conda-forge ({describe(error)[:160]}); "
                "put redis-server on PATH, or give --redis-url."
            ) from error
    return str(prefix / "bin" / "redis-server")


def _install(prefix: Path) -> None:
    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], ["redis-server"], virtual_packages=machine)
        await rattler.install(packages, prefix, show_progress=False)

    log(f"PATH has no redis-server {OLDEST} or later, so conda-forge's is going into {prefix}.")
    shutil.rmtree(prefix, ignore_errors=True)
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
        thread.submit(asyncio.run, asyncio.wait_for(install(), INSTALL_SECONDS)).result()
