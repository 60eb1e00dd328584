"""Gondal et al. 2026: weekly refits against a frozen model with bias correction, on 168-hour windows."""
