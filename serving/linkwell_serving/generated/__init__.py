"""gRPC stubs, written by `make stubs`."""
