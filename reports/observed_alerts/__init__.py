"""Alerts and all-clears from measured levels between bulletins, as mail and as CAP."""
