"""TIFF: plain, ImageJ, OME and GeoTIFF."""
