"""BIDS and tables in: files, people, and who is analysed."""
