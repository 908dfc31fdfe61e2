"""`PixelLabeler`, and how images and masks reach the stack."""
