"""The jobs of an `ObjectLabeler`. It opens and writes its files as a `PixelLabeler` does."""
