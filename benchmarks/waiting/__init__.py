"""Where people wait, on real images: labeling, starting, fitting, and a whole plate."""
