"""A network that no route leaves: a bridge in one namespace, and a namespace for each host."""

import ctypes
import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.exceptions import TrialError

SUBNET = "10.0.0.0/24"
BRIDGE = "10.0.0.1"
_BRIDGE_MAC = "02:00:00:00:00:01"


@dataclass(frozen=True)
class Cable:
    """One host's link to the bridge."""

    namespace: str
    hub: str
    port: str

    def cut(self) -> None:
        """Drop every packet. Both ends keep their carrier, so neither gets an error."""
        _ip(f"-n {self.hub} link set {self.port} nomaster")

    def mend(self) -> None:
        _ip(f"-n {self.hub} link set {self.port} master bridge0")


@contextmanager
def private_network(hosts: int) -> Iterator[list[Cable]]:
    """Move this thread, and all that it starts from now on, into the bridge's namespace."""
    if not shutil.which("ip") or os.geteuid():
        raise TrialError("It needs Linux, root, and the `ip` command of iproute2.")
    hub = f"djbus-drill-{secrets.token_hex(3)}"
    cables = [Cable(f"{hub}-{number}", hub, f"port{number}") for number in range(1, hosts + 1)]
    with ExitStack() as stack:
        for namespace in (hub, *(cable.namespace for cable in cables)):
            _ip(f"netns add {namespace}")
            stack.callback(_ip, f"netns delete {namespace}")
            _ip(f"-n {namespace} link set lo up")
        _ip(f"-n {hub} link add name bridge0 address {_BRIDGE_MAC} up type bridge")
        _ip(f"-n {hub} address add {BRIDGE}/24 dev bridge0")
        for number, cable in enumerate(cables, 2):
            _lay(cable, f"10.0.0.{number}", f"02:00:00:00:00:{number:02x}")
        _enter(hub)
        yield cables


def _lay(cable: Cable, address: str, mac: str) -> None:
    hub, host = cable.hub, cable.namespace
    _ip(f"-n {hub} link add name {cable.port} up type veth peer name eth0 netns {host}")
    _ip(f"-n {host} link set eth0 address {mac} up")
    _ip(f"-n {host} address add {address}/24 dev eth0")
    # A failed look-up of a neighbour would tell each end that the other is out of reach.
    _ip(f"-n {host} neighbour add {BRIDGE} lladdr {_BRIDGE_MAC} dev eth0")
    _ip(f"-n {hub} neighbour add {address} lladdr {mac} dev bridge0")
    cable.mend()


def _enter(namespace: str) -> None:
    # Python 3.11 lacks `os.setns`.
    with Path("/run/netns", namespace).open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise TrialError(f"Entering {namespace} failed: {os.strerror(ctypes.get_errno())}.")


def _ip(arguments: str) -> None:
    done = subprocess.run(["ip", *arguments.split()], capture_output=True, text=True)
    if done.returncode:
        raise TrialError(f"`ip {arguments}` failed: {done.stderr.strip()}")
