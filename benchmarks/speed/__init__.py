"""Speed on synthetic images, each figure a ratio to a peer in the same run."""
