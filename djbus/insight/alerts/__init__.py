"""The problems to alert about, and what has been sent."""
