"""The processes of every `runbus`."""
