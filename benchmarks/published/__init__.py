"""Every figure that the manual quotes: what to run, where it is kept, and its tables."""
