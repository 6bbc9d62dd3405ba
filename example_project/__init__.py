"""A small shop whose background work runs on djbus. `./scripts/demo` starts it."""
