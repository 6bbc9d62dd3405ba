"""`/metrics` on the health port of `runbus`."""

from djbus import conf
from djbus.runtime.supervisor.health_server import Answer
from djbus.telemetry import token

_REFUSAL = (
    b'Send DJBUS["METRICS_TOKEN"] as a bearer token. '
    b"With none set, only a port on loopback serves metrics.\n"
)


def export(authorization: str, on_loopback: bool) -> Answer:
    is_open = on_loopback and conf.current().metrics_token is None
    if not (is_open or token.is_in(authorization)):
        return Answer(401, _REFUSAL, token.CHALLENGE)
    from djbus.telemetry import metrics

    return Answer(200, metrics.scrape(), {"Content-Type": metrics.CONTENT_TYPE})
