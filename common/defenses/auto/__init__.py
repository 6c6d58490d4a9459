"""The default defense, which measures its thresholds from the run."""
