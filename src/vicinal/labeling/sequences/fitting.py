"""The former home of these functions."""

from vicinal.labeling.sequences.rows import encoded_labels, labels_of_rows, true_labels

__all__ = ["encoded_labels", "labels_of_rows", "true_labels"]
