"""Drills: short runs on real networks and servers, which say what held. See docs/soak.md."""
