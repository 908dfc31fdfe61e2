"""Images, masks and maps. `opening` reads any format, and `writing` writes the results."""
