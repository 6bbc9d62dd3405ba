"""Every write that an operator can make."""
