"""The one driver of a run, for both apps. Start at `run.py`."""
