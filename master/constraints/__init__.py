"""Training under limits: the multipliers, the workers' values, and the verdict on the model."""
