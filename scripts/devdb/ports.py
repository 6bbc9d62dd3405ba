"""Free ports on the loopback interface."""

import secrets
import socket

HOST = "127.0.0.1"

# Below the range that kernels lend to outgoing connections, so that no client takes the port
# of a server that is stopped and about to start again.
PORTS = range(20_000, 32_000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    while not is_free(port := secrets.choice(PORTS)):
        pass
    return port
