"""Why a job is in its state, and what happens to it next."""
