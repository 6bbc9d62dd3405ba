"""A deploy rolls across hosts in network namespaces, and one is cut off half-way."""
