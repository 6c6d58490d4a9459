"""Dialling the master, the stream, and tensors in and out."""
