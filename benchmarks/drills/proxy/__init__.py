"""Streams, the API and MCP behind a real nginx, under gunicorn and uvicorn."""
