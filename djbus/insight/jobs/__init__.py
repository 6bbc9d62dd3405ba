"""Jobs: finding them, and why each is in its state."""
