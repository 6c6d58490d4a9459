"""Record-level differential privacy: the mechanisms, and apart from them their accounting."""
