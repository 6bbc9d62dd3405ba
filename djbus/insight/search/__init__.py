"""Finding jobs by their arguments."""
