"""BIDS and tables in, derivatives out."""
