"""The pages. They present what `insight` read, and act through `operations`."""
