"""Training labels from files: masks, map polygons, and what people drew in other tools.

`labeled_images.open_labeled` is the way in. To read another tool's shapes, write a function that
returns `shapes.Annotations`, and give it a row in `vicinal.io.catalog`.
"""
