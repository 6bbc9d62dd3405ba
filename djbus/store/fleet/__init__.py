"""What the store knows of running processes: their rows, sessions and declarations."""
