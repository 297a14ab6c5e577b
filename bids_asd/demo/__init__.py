"""A seeded synthetic study with known effects, for the demo, tests and benchmarks."""
