"""Runs the CLI in this process, for what needs no process of its own."""

import io
import logging
import os
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

from linkwell.cli import logs, main


def run_here(*arguments, env=None):
    stdout, stderr = io.StringIO(), io.StringIO()
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, env or {}))
        stack.enter_context(redirect_stdout(stdout))
        stack.enter_context(redirect_stderr(stderr))
        for logger in map(logging.getLogger, logs._LOGGERS):
            stack.enter_context(mock.patch.multiple(logger, handlers=[], propagate=True))
            stack.callback(logger.setLevel, logger.level)
        logs.show_logs()
        code = main.run([*map(str, arguments)])
    return CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())
