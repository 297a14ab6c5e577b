"""BIDS Apps for autism research."""

__version__ = "0.1.0"
