"""The scorer that serves: ONNX Runtime and FAISS."""
