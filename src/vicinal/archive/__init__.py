"""The model file: a zip of checked JSON and plain arrays. It knows no estimator."""
