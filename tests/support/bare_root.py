"""A Debian 12 that has one MPI, Python and nothing else. `./dev test --full` makes one for each of Debian's MPIs."""

import os

import pytest

from support import jobs
from support.cluster import Host
from support.mpis import CACHE

NOBODY = 65534
HOME = "/home"


class BareRoot(Host):
    """Runs commands as a user without rights, whose home is `home`. The rest is read-only, and has no network."""

    def __init__(self, mpi_name, home):
        self.root = CACHE / "roots" / mpi_name
        if not any(self.root.glob("installed-*")):
            pytest.skip(f"needs {self.root}, which ./dev test --full makes")
        super().__init__()
        self.programs = ["/usr/bin"]
        os.chown(home, NOBODY, NOBODY)
        mount = ["mount", "--no-mtab"]
        self.configure(
            ["ip", "link", "set", "lo", "up"],
            ["hostname", "localhost"],
            [*mount, "--bind", "-o", "ro", self.root, self.root],
            *([*mount, "--rbind", f"/{name}", self.root / name] for name in ["dev", "proc", "sys"]),
            *([*mount, "-t", "tmpfs", "none", self.root / name] for name in ["dev/shm", "tmp", "opt"]),
            [*mount, "--bind", home, f"{self.root}{HOME}"],
        )

    def add_software(self, folder):
        """Shows an installation as /opt/NAME, and puts its programs first on PATH."""
        inside = self.root / "opt" / folder.name
        self.configure(["mkdir", inside], ["mount", "--no-mtab", "--bind", "-o", "ro", folder, inside])
        self.programs.insert(0, f"/opt/{folder.name}/bin")

    def as_user(self, *words):
        variables = {**jobs.JOB_ENVIRONMENT, "HOME": HOME, "PATH": ":".join(self.programs)}
        login = ["env", "-i", f"--chdir={HOME}", *(f"{name}={value}" for name, value in variables.items())]
        chroot = ["chroot", f"--userspec={NOBODY}:{NOBODY}", self.root]
        return self.command(*chroot, *login, *words)

    def run(self, *words):
        return jobs.run(self.as_user(*words), yielding=False)

    def output_of(self, *words):
        result = self.run(*words)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
