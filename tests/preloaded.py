"""What the process that forks the tests' servers loads once, so that each starts at once."""

import aiohttp.web  # noqa: F401
import loky  # noqa: F401
import pytest  # noqa: F401  (a forked process imports the main module again)
import typer

import gated_server
from linkwell_serving.backends import doctor

doctor._compile()
typer.main.get_command(gated_server.cli.app).commands["serve"].make_context("serve", ["bundle"])
