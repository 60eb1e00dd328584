"""Versioned hourly series and their as-of reads, with daily statistics and gap imputation."""
