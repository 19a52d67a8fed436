"""What the process that forks the tests' servers loads once, so that each starts at once."""

import aiohttp.web  # noqa: F401
import pytest  # noqa: F401  (a forked process imports the main module again)

import gated_server  # noqa: F401
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_serving.backends.runtime import onnxruntime

onnxruntime()
compile_all()
