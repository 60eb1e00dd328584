"""Rendering of pages, mail, charts and data files from values. It reads and stores nothing."""
