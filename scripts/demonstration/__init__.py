"""What `./scripts/demo` runs: the example shop, its workers and some customers."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
