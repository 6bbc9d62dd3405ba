"""One module for each topic of `insight`, with the pages that show it."""
