"""A disk that is really full: a small tmpfs, mounted in a namespace that only this run can see.

The database, the server's log and its temporary files are all on it, as on a host with one disk.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.service.crashes.ordeal import ordeal
from tests.service.servers import Postgres

# Root of the namespace mounts the disk. An ordinary user then takes over, since PostgreSQL will not run as root.
MOUNT = 'mount -t tmpfs -o size=128m tmpfs "$0" && exec unshare --map-user=1 --map-group=1 "$@"'


def _on_small_disk(*command):
    with tempfile.TemporaryDirectory() as disk:
        isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, disk, *command, disk]
        return subprocess.run(isolated, cwd=Path(__file__).parents[3], capture_output=True, text=True)


def can_mount():
    try:
        return _on_small_disk("true").returncode == 0
    except FileNotFoundError:
        return False


def run_on_full_disk(backend):
    """The `result` of an ordeal in which the disk fills up and is then freed."""
    run = _on_small_disk(sys.executable, "-m", __name__, backend)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def _main(backend, disk):
    tempfile.tempdir = str(disk)
    with ExitStack() as stack:
        url = f"sqlite:///{disk}/stepcue.db" if backend == "sqlite" else stack.enter_context(Postgres()).new_database()
        with ordeal(url, disk, size=300) as going:
            going.fill_the_disk(disk)
    print(json.dumps(going.result))


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
