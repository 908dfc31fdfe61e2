"""Images, masks and maps: a module for each format, and `files` to read or write any of them."""
