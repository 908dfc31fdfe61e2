"""Image and table files to and from arrays, one module a format. All private."""
