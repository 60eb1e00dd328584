"""Clients of the data providers, the HTTP layer that they share, and access to a user's files."""
