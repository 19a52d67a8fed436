"""Models, and the loop that trains and measures them, in PyTorch."""

import os

# PyTorch then asks for huge pages. Otherwise the page faults on a step's large tensors take as long
# as its products. It reads this when it makes its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
