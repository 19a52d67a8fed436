"""Answers queries from a bundle, with ONNX Runtime and FAISS. Never imports torch."""
