"""Models, and the loop that trains and measures them, in PyTorch."""
