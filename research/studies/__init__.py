"""The `study` command: published protocols, each beside a variant that uses only data available at issue time.

Each study is a package with a `protocol` that computes, a `report` that renders, and a template. `run` validates the
options and connects them.
"""
