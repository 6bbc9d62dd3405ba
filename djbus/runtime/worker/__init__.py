"""The child that claims jobs, runs them and stores their outcomes."""
