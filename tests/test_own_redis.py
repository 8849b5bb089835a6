"""The user's own Redis, with a password and TLS."""

import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from runner import last_row, running, wait_until

from drqn.common.errors import DrqnError
from drqn.common.types import Progress
from drqn.distributed.redis_binary import redis_server
from drqn.replay_server.external_redis import check_server, portable
from drqn.replay_server.monitor import Health, RedisMonitor
from drqn.replay_server.store import Address

PASSWORD = "correct-horse"
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 1 -subj /CN=test "
    "-addext subjectAltName=IP:127.0.0.1"
)


@pytest.fixture
def port():
    subprocess.run(CERTIFY.split(), check=True, capture_output=True)
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return trial.getsockname()[1]


@contextmanager
def serving(port):
    Path("redis.conf").write_text(
        f"port 0\nbind 127.0.0.1\ntls-port {port}\ntls-cert-file cert\ntls-key-file key\n"
        f'tls-auth-clients no\nrequirepass {PASSWORD}\nsave ""\n'
    )
    server = psutil.Popen([redis_server(), "redis.conf"], stdout=subprocess.DEVNULL)
    try:
        wait_until(server.net_connections, 20)
        yield f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs=cert"
    finally:
        server.kill()
        server.wait()


def test_a_run_trains_over_tls_and_the_password_shows_nowhere(port, capfd):
    with serving(port) as url, running("run", "--serial", "--redis-url", url) as driver:
        family = [driver, *driver.children(recursive=True)]
        assert not any(PASSWORD in word for process in family for word in process.cmdline())
        driver.terminate()
        driver.wait(30)
    assert last_row("run")["updates"]
    assert PASSWORD not in str(capfd.readouterr())
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


def test_a_wrong_password_or_an_unknown_certificate_is_refused(port):
    with serving(port) as url:
        with pytest.raises(DrqnError, match="AuthenticationError"):
            check_server(url.replace(PASSWORD, "wrong"))
        with pytest.raises(DrqnError, match="certificate verify failed"):
            check_server(url.partition("?")[0])


def test_a_restart_is_noticed_by_a_machine_that_lacks_the_certificates_file(port):
    with serving(port) as url:
        Path("authority").write_bytes(Path("cert").read_bytes())
        watch = RedisMonitor(Address(portable(url.replace("=cert", "=authority")), "run"))
        Path("authority").unlink()
        watch.open(Progress())
        watch.mark_filled()
        assert watch.health() == Health.INTACT
    assert watch.health() == Health.UNREACHABLE
    with serving(port), closing(watch):
        assert watch.health() == Health.EMPTIED
