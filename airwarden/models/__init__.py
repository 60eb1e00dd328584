"""The model protocol, the registry of model names, and the five core models."""
