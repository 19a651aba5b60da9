"""A small cluster on one machine. Each host has its own network, name, mounts, boot id, clock and shared memory."""

import os
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest

from support import jobs

NAMESPACES = {"net": "--net", "uts": "--uts", "mnt": "--mount", "ipc": "--ipc", "time": "--time"}
SUBNET = "10.77.0"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


class Host:
    """New namespaces, which end with this object. The test is skipped where they cannot be made."""

    def __init__(self, name="host", clock_skew=0):
        self.name = name
        # The holder keeps them alive until its input closes, which it also does if the test is killed.
        clock = [f"--monotonic={clock_skew}", f"--boottime={clock_skew}"]
        unshare = ["unshare", "--fork", "--propagation=private", *NAMESPACES.values(), *clock]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        try:
            self.holder = subprocess.Popen([*unshare, "sh", "-c", "echo $$; exec cat"], text=True, **pipes)
        except FileNotFoundError:
            pytest.skip("there is no unshare program to make namespaces with")
        self.pid = self.holder.stdout.readline().strip()
        if not self.pid:
            pytest.skip(f"cannot make namespaces: {self.holder.communicate()[1].strip()}")
        self.identities = {kind: os.readlink(f"/proc/{self.pid}/ns/{kind}") for kind in NAMESPACES}
        assert all(identity != os.readlink(f"/proc/self/ns/{kind}") for kind, identity in self.identities.items())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.holder.communicate()

    def command(self, *words, cwd="/"):
        return ["nsenter", "--target", self.pid, *NAMESPACES.values(), "env", f"--chdir={cwd}", *words]

    def configure(self, *commands):
        """Runs commands that change mounts or the network, each a list of words, once sure of being on this host."""
        checks = [f'test "$(readlink /proc/self/ns/{kind})" = "{own}"' for kind, own in self.identities.items()]
        script = "\n".join(checks + [shlex.join(map(str, words)) for words in commands])
        command = self.command(f"PATH={SYSTEM_PATH}", "sh", "-ec", script)
        result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
        if result.returncode != 0:
            pytest.skip(f"cannot set up a host in namespaces: {result.stderr.strip()}")


class Cluster:
    """Jobs start on `head`. Every host sees the whole file system, except that `local` is its own disk."""

    def __init__(self, folder, head, *nodes):
        self.folder = folder
        self.local = folder / "local"
        self.local.mkdir()
        self.head, self.nodes, self.hosts = head, nodes, [head, *nodes]
        self.connect()
        self.remote_shell = self.write_remote_shell()

    def disk(self, host):
        """Where a host's `local` folder can be seen from outside."""
        return self.folder / "disks" / host.name

    def connect(self):
        addresses = {host: f"{SUBNET}.{number}" for number, host in enumerate(self.hosts, 1)}
        names = self.folder / "hosts"
        names.write_text("127.0.0.1 localhost\n" + "".join(f"{at} {host.name}\n" for host, at in addresses.items()))
        self.head.configure(["ip", "link", "add", "eth0", "type", "bridge"])
        for node in self.nodes:
            self.head.configure(
                ["ip", "link", "add", node.name, "type", "veth", "peer", "name", "eth0", "netns", node.pid],
                ["ip", "link", "set", node.name, "master", "eth0", "up"],
            )
        for host, address in addresses.items():
            boot_id = self.folder / f"boot_id.{host.name}"
            boot_id.write_text(f"{uuid.uuid4()}\n")
            self.disk(host).mkdir(parents=True)
            mounts = {names: "/etc/hosts", boot_id: "/proc/sys/kernel/random/boot_id", self.disk(host): self.local}
            host.configure(
                ["hostname", host.name],
                ["ip", "link", "set", "lo", "up"],
                ["ip", "address", "add", f"{address}/24", "dev", "eth0"],
                ["ip", "link", "set", "eth0", "up"],
                ["mount", "--no-mtab", "-t", "tmpfs", "none", "/dev/shm"],
                *(["mount", "--no-mtab", "--bind", source, target] for source, target in mounts.items()),
            )

    def write_remote_shell(self):
        """Like ssh, it passes on nothing of the caller's environment."""
        login = ["env", "-i", f"PATH={SYSTEM_PATH}", f"HOME={Path.home()}", "sh", "-c"]
        cases = "".join(f'{host.name}) exec {shlex.join(host.command(*login))} "$*" ;;\n' for host in self.hosts)
        script = self.folder / "remote-shell"
        script.write_text(
            '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=$1\nshift\n'
            f"case $host in\n{cases}esac\nexit 255\n"
        )
        script.chmod(0o755)
        return script

    def environment(self):
        return {
            "OMPI_MCA_plm_rsh_agent": self.remote_shell,
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "OMPI_MCA_btl": "self,tcp",
            "PRTE_MCA_plm_ssh_agent": self.remote_shell,
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": self.remote_shell,
            "I_MPI_HYDRA_BOOTSTRAP": "ssh",
            "I_MPI_HYDRA_BOOTSTRAP_EXEC": self.remote_shell,
            "I_MPI_FABRICS": "ofi",
            "FI_PROVIDER": "tcp",
            "UCX_TLS": "self,tcp",
            "LD_PRELOAD": jobs.BUILD / "tests/lib/libskip_disconnect.so",
        }

    def mpirun(self, mpi, *program, ranks_per_node=2):
        hosts = ",".join(f"{node.name}:{ranks_per_node}" for node in self.nodes)
        return mpi.command(ranks_per_node * len(self.nodes), "-host", hosts, *program)

    def start(self, command, *, host=None, cwd=None, env=None):
        words = (host or self.head).command(*command, cwd=cwd or self.folder)
        return jobs.start(words, env={**self.environment(), **(env or {})})

    def run(self, command, **options):
        return jobs.finish(self.start(command, **options))

    def record(self, trace, command, flags=(), **options):
        return self.run([jobs.LOCKSTEP, "run", "-o", trace, *flags, "--", *command], **options)
