"""Stored amendments, observed alerts, deliveries and themes, and the archive's and the preview's files."""
