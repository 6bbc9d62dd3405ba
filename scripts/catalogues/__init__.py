"""The translations in `djbus/locale`: what `./scripts/translations` runs."""
