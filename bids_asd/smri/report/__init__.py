"""smri's parts of the reports, and each person's files."""
