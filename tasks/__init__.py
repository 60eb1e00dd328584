"""The steps: read, call the library, write."""
