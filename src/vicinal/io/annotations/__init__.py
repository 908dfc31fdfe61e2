"""Training labels from files: masks, map polygons, and what people drew in other tools."""
