"""What the stop signals that a process has received ask of it."""

import signal


class StopRequest:
    """Any stop signal asks for a drain, and only a second Ctrl-C for more.

    Launchers and platforms repeat SIGTERM and SIGHUP, by sending them to a process and its group.
    """

    def __init__(self) -> None:
        self.wants_drain = self.is_hurried = self._had_ctrl_c = False

    def on_signal(self, number: int) -> None:
        if number == signal.SIGINT:
            self.is_hurried |= self._had_ctrl_c
            self._had_ctrl_c = True
        self.wants_drain = True
