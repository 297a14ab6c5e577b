"""The Python interface, whose names `bids_asd` itself exports."""
