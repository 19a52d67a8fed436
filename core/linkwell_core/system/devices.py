"""The devices that training and serving can be asked to use."""

from linkwell_core.errors import InputError

DEVICES = ("auto", "cpu", "cuda")


def check_device(device: str) -> str:
    if device not in DEVICES:
        raise InputError(f"unknown device {device!r}; choose one of {', '.join(DEVICES)}")
    return device


def usable_cores() -> int:
    """Within this process's affinity and its container's CPU quota, which our libraries ignore."""
    import loky

    return int(loky.cpu_count())
