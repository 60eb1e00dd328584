"""Formula injection: a spreadsheet evaluates text with one of these prefixes, unless an apostrophe precedes it."""

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
