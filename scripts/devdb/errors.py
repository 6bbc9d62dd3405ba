class ServerError(RuntimeError):
    """PostgreSQL could not be found, installed, started or stopped."""
