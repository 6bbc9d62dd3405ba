"""Read-only tools for assistants: `manage.py bus mcp`, and what `api/` serves."""
