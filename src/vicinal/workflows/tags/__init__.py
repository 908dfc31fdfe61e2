"""Tagged images and rows, from files and back."""
