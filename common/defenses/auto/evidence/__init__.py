"""The tests that can exclude a worker. Each gives every seat a ratio, and above 1 accuses."""
