"""Domalatov et al. 2025: whether past weather improves forecasts of a daily median 7 and 30 days ahead."""
