"""The job of ``vicinal measure``."""
