"""What operators put around the service, on loopback: pgbouncer, and nginx configured as the docs say."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.service.servers import free_port, wait_until

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


def program(name):
    """Its path or None. Debian keeps these two in /usr/sbin."""
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextmanager
def pgbouncer(database_url, mode, size):
    """Yields the URL of the same database behind a pool of `size` connections."""
    url, port = make_url(database_url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={url.host} port={url.port} user={url.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = {mode}\ndefault_pool_size = {size}\n"
        )
        user = ["--user", "nobody"] * (os.geteuid() == 0)  # it refuses to run as root
        with _running([program("pgbouncer"), "--quiet", *user, settings], port):
            yield str(url.set(port=port))


@contextmanager
def nginx(server, folder):
    """Yields its TLS port. Its certificate is `folder/trial.pem`, and whatever it logs goes to `folder/*.log`."""
    port, key = free_port(), ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "trial.key"]
    subject = ["-subj", "/CN=trial", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", "trial.pem"], cwd=folder, capture_output=True)
    [site] = re.findall(r"^```nginx\n(.*?)^```", MANUAL.read_text(), re.S | re.M)
    places = {" 443": f" 127.0.0.1:{port}", "/etc/ssl": folder, "/var/log/nginx": folder, ":8000": f":{server.port}"}
    for documented, here in places.items():
        site = site.replace(documented, str(here))
    buffers = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # The rest is as in Debian's nginx.conf.
    (settings := folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{ worker_connections 768; }}\n"
        f"http {{ access_log {folder}/access.log; {buffers}\n{site}}}"
    )
    with _running([program("nginx"), "-c", settings, "-e", folder / "error.log"], port):
        yield port


@contextmanager
def _running(command, port):
    def listening():
        assert process.poll() is None, f"{command[0]} did not start"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            wait_until(listening)
            yield
        finally:
            process.kill()
