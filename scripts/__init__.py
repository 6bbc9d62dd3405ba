"""Tools for working on a clone. They are not part of the djbus package."""
