"""The Django project that every Django contender runs in."""
