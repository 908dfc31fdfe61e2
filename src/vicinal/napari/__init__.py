"""The napari plugin. All private; nothing else in Vicinal imports it, or Qt."""
