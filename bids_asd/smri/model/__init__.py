"""Adjustment, RFECV and classifiers, their nested evaluation, and the saved model."""
