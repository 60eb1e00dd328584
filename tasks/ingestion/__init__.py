"""Tasks that import files, fetch feeds, detect sensor faults, validate readings and manage stations."""
