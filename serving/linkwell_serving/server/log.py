"""The server's loggers, which never raise, whatever handlers the program has given them."""

import logging
from contextlib import suppress
from typing import Any


class ServerLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        with suppress(Exception, SystemExit):  # rich's handler exits at a closed pipe
            super().log(level, msg, *args, stacklevel=2, **kwargs)
