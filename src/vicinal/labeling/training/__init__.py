"""Fitting a stack: folds, samples, trials and the stages in turn."""
