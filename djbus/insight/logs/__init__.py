"""What jobs have logged or printed."""
