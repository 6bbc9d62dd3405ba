"""Optional parts, which connect djbus to the rest of a project."""
