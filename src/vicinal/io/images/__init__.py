"""Images, masks and maps: from `opening` to arrays, and through `label_images` to files."""
