"""A project that uses only what the released manual shows, so every release can run it."""
