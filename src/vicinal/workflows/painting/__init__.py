"""The loop of painting strokes, training and looking, without any viewer."""
