class TrialError(Exception):
    """A trial went wrong, so it has no figure that could be trusted."""
