"""Tasks: what each declares, how it does, and which release made it worse."""
