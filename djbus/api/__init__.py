"""The read-only tools over HTTP: as plain JSON under `api/`, and as MCP at `mcp`."""
