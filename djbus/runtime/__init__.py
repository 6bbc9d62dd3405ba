"""`runbus`: a supervisor, and the workers and the scheduler that are its children."""
