"""From a label image to a table of its objects. All private, but for `vicinal.measure`."""
