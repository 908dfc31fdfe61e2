"""Simulated practice data, a module for each kind."""
