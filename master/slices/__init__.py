"""--slices: the model's columns, spread over Ray actors. See docs/reference/slices.md."""
