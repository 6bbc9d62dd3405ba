"""Whether anything is wrong, and what."""
