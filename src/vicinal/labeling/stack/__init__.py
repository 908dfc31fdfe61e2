"""A fitted stack of stages, and the scenes that it labels."""
