"""The child that does what is due by the clock."""
