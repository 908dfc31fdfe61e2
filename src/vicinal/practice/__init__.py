"""Simulated practice data, a module for each sample, and the demo that trains on one."""
