"""The schema of `airwarden.toml`, and its loader."""
