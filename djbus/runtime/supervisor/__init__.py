"""The process that `runbus` is. It keeps its children running and never calls task code."""
