"""The `airwarden` command. Each subcommand parses its arguments, calls one flow or task, and prints the result."""
