"""Reads and writes of readings, fault flags, stations, imports, fetches and validation results."""
