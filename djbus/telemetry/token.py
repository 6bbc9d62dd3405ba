"""The bearer token that opens the metrics, and the comparison that the API shares."""

from django.utils.crypto import constant_time_compare
from django.views.decorators.debug import sensitive_variables

from djbus import conf

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="djbus"'}


@sensitive_variables()
def is_in(authorization: str) -> bool:
    return carries(authorization, conf.current().metrics_token)


@sensitive_variables()
def carries(authorization: str, wanted: str | None) -> bool:
    """Whether an Authorization header carries the token. With no token set, none does."""
    scheme, _, given = authorization.strip().partition(" ")
    if wanted is None or scheme.lower() != "bearer" or not given.isascii():
        return False
    return constant_time_compare(given.strip(), wanted)
