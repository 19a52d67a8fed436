"""Carries the service over gRPC and HTTP."""
