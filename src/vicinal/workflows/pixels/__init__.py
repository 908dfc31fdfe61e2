"""Images with their masks or polygons, from files and back."""
