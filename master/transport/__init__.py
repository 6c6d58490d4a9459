"""The gRPC shell around the protocol."""
