"""Alert decisions: selection, amendments, subscriptions and the alerts that readings raise between bulletins."""
