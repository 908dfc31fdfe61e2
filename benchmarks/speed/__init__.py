"""Speed on synthetic data, each figure a ratio of two times in the same run."""
