"""Steps: a task runs again from its top, and each finished step gives its stored result."""
