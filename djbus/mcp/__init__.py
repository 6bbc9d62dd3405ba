"""`manage.py bus mcp`: read-only tools for assistants."""
