"""One row of features a person, from reconstructions or from regional tables."""
