"""Derivatives, models and caches out."""
