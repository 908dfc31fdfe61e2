"""Tables of sequences, from files and back."""
