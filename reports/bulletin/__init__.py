"""The daily bulletin.

`data` defines the input. Each section's module turns it into plain values, `view` joins those into the view model
that templates receive, and `document` renders the pages. `cap` and `exports` render the machine-readable files.
"""
