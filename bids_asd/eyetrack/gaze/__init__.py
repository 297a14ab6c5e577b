"""Where the eyes were: BIDS recordings and events, read into seconds and screen pixels."""
