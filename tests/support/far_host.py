"""A far host for `lockstep view HOST:TRACE`: a real sshd on loopback, behind a relay that counts, freezes and cuts."""

import contextlib
import getpass
import os
import select
import shlex
import shutil
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from support import jobs

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


def make_key(path, passphrase=""):
    jobs.output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-a", 1, "-f", path, yielding=False)
    return Path(f"{path}.pub").read_text()


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


@dataclass
class Connection:
    client: socket.socket
    server: socket.socket
    sshd: subprocess.Popen
    frozen: bool = False

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class FarHost:
    """The host "cluster". Each login greets on standard output, as many do, and starts in `home`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.reachable = True
        self.connections = []
        self.turned_away = 0
        self.bytes_down = self.bytes_up = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.ssh = f"ssh -F {shlex.quote(str(self.folder / 'ssh_config'))}"
        self.authorized_keys = self.folder / "authorized_keys"
        self.configure()
        threading.Thread(target=self.accept, daemon=True).start()

    def configure(self):
        folder = self.folder
        self.authorized_keys.write_text(make_key(folder / "key"))
        (folder / "known_hosts").write_text("cluster " + make_key(folder / "host_key"))
        (folder / "logins").touch()
        (folder / "login").write_text(
            f'cd && echo $$ >> "{folder}/logins"\nprintf "Welcome!\\n\\033[1mQuota:\\033[0m 93%%"\n'
            'exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "sshd_config").write_text(
            f'HostKey "{folder}/host_key"\nAuthorizedKeysFile "{self.authorized_keys}"\nStrictModes no\nUsePAM no\n'
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
            f'SetEnv "HOME={self.home}" "PATH={jobs.BUILD}/bin:/usr/bin:/bin"\nForceCommand exec sh "{folder}/login"\n'
        )
        (folder / "ssh_config").write_text(
            f"Host *\nHostName 127.0.0.1\nPort {self.listener.getsockname()[1]}\nUser {getpass.getuser()}\n"
            f'HostKeyAlias cluster\nUserKnownHostsFile "{folder}/known_hosts"\nIdentityFile "{folder}/key"\n'
            "IdentitiesOnly yes\nIdentityAgent none\nKexAlgorithms curve25519-sha256\n"
            # What users set up for their interactive logins.
            "RequestTTY force\nRemoteCommand false\nLocalForward ./forwarded ./nothing\n"
        )
        if os.geteuid() == 0:
            # Root's sshd insists on this empty folder, which its service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                if not self.reachable:
                    self.turned_away += 1
                    client.close()
                    continue
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ours, its = socket.socketpair()
                command = [SSHD, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
                with its:
                    sshd = jobs.start(command, yielding=False, stdin=its, stdout=its, stderr=subprocess.DEVNULL)
                self.connections.append(connection := Connection(client, ours, sshd))
                threading.Thread(target=self.relay, args=[connection], daemon=True).start()

    def relay(self, connection):
        with contextlib.suppress(OSError, ValueError):
            while True:
                source = select.select([connection.client, connection.server], [], [])[0][0]
                data = source.recv(1 << 16)
                if connection.frozen:
                    return
                if not data:
                    break
                if source is connection.client:
                    self.bytes_up += len(data)
                    connection.server.sendall(data)
                else:
                    self.bytes_down += len(data)
                    connection.client.sendall(data)
        connection.cut()

    def running(self):
        """The commands of logins that have not ended."""
        return [pid for pid in map(int, (self.folder / "logins").read_text().split()) if is_running(pid)]

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for connection in self.connections:
            connection.cut()
            jobs.kill(connection.sshd)
            connection.sshd.wait()
            connection.client.close()
            connection.server.close()
