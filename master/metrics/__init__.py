"""What is measured of a model: its metrics, and whether it meets its constraints."""
