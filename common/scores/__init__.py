"""Metrics that can be pooled over sites. A tally is a flat array of sums over held-out rows."""
