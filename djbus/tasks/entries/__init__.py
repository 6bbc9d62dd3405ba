"""What deploy and recurring entries have in common."""
