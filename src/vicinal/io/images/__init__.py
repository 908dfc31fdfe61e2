"""Images, masks and maps: a module for each format, and `opening` to read or write any of them."""
