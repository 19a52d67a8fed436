"""The errors that linkwell raises, each with its exit code and gRPC status."""

from typing import ClassVar

_NO_MEMORY = (
    "DefaultCPUAllocator",
    "out of memory",
    "bad_alloc",
    "Failed to allocate",
    "Cannot allocate memory",
    "can't start new thread",
    "failed to map segment",
)


class LinkwellError(Exception):
    """A failure whose message is written for the user."""

    exit_code: ClassVar[int] = 1
    status: ClassVar[str] = "INTERNAL"


class InputError(LinkwellError):
    """A file, option or request that cannot be used as given."""

    exit_code = 2
    status = "INVALID_ARGUMENT"


class UnknownNameError(InputError):
    """An entity or relation that the model has never seen."""

    status = "NOT_FOUND"


class DamagedError(InputError):
    """A run or bundle with a missing, altered or foreign file."""

    status = "DATA_LOSS"


class ModelError(LinkwellError):
    """A model that diverged, or whose scores cannot be trusted."""


class SetupError(LinkwellError):
    """This machine lacks what the job needs: a package, a GPU, memory or a free port."""

    status = "FAILED_PRECONDITION"


class ReadOnlyError(LinkwellError):
    """A write that this server, or this caller, may not make."""

    status = "PERMISSION_DENIED"


class OverloadedError(LinkwellError):
    """The server's queue is full."""

    status = "RESOURCE_EXHAUSTED"


class AuthenticationError(LinkwellError):
    """The server wants a token, and got none that it knows."""

    status = "UNAUTHENTICATED"


class UnavailableError(LinkwellError):
    """The server cannot be reached, or did not answer in time."""

    status = "UNAVAILABLE"


def error_for_status(status: str, message: str) -> LinkwellError:
    """The error that a gRPC status name stands for, so remote calls fail like local ones."""
    remote = InputError, UnknownNameError, OverloadedError, AuthenticationError, UnavailableError
    kinds = {kind.status: kind for kind in (*remote, ReadOnlyError, SetupError)}
    kinds["DEADLINE_EXCEEDED"] = UnavailableError
    return kinds.get(status, LinkwellError)(message)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether it, or its cause, is a failed allocation. Most libraries say so only in words."""
    if error is None:
        return False
    is_own = isinstance(error, MemoryError) or (
        not isinstance(error, LinkwellError) and any(word in str(error) for word in _NO_MEMORY)
    )
    return is_own or is_out_of_memory(error.__cause__)


def quoted(text: str) -> str:
    """User text for a message: escaped, and short enough for gRPC's status metadata."""
    return repr(text) if len(text) <= 120 else f"{text[:120]!r}..."
