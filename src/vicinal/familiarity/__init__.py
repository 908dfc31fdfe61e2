"""What a model keeps of its training input, to tell input that is unlike it, or the same."""
