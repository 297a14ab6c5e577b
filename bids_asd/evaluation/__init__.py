"""Folds, metrics, intervals, baselines and permutations, for both apps."""
