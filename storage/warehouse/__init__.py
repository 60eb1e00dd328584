"""The append-only warehouse: its tables, its commit protocol and atomic file writes."""
