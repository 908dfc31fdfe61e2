"""What tagging costs, and the paper's sweep."""
