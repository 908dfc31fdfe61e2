"""What people drew on images in other tools, in pixel coordinates."""
