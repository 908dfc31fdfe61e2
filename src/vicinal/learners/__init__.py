"""What learns a stage: the default trees, or any scikit-learn classifier."""

__all__: list[str] = []
