"""The JSON file that says what a run or bundle is, and vouches for its other files."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from linkwell_core.errors import DamagedError, InputError
from linkwell_core.system.files import write_bytes

FORMAT_VERSION = 5  # of runs and of bundles
_FIRST_RELEASED = 4
_SEAL = "sha256"
_ORIGIN = "linkwell train or search writes a run, and linkwell export turns it into a bundle"

Source = Path | bytes
Files = dict[str, Callable[[], Source]]  # each read or converted only when it is wanted


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: Any) -> str:
    """A digest of JSON data that does not depend on its layout."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION} | content
    text = json.dumps(content | {_SEAL: digest(content)}, indent=2, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode())


def read_manifest(path: Path, kind: str) -> dict[str, Any]:
    """The content of the manifest of a `kind` (run or bundle), if it is whole and not too new."""
    if not path.parent.exists():
        raise InputError(f"{path.parent} does not exist")
    if not path.is_file():
        raise DamagedError(f"{path.parent} is not a {kind}: it has no {path.name}; {_ORIGIN}")
    try:
        content = dict(json.loads(path.read_bytes()))
        is_newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedError(f"{path} is damaged, or does not belong to a {kind}") from error
    if is_newer:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this linkwell reads up "
            f"to {FORMAT_VERSION}; upgrade linkwell"
        )
    if content["format_version"] < _FIRST_RELEASED:
        raise InputError(f"{path} is from before linkwell's first release; train again")
    if content.pop(_SEAL, None) != digest(content):
        raise DamagedError(f"{path} was changed after it was written")
    return content


def verified(path: Path, checksums: dict[str, str]) -> Path:
    """`path`, once it has the checksum that its manifest gives."""
    if not path.is_file():
        raise DamagedError(f"{path} is missing")
    if checksum(path) != checksums.get(path.name):
        raise DamagedError(f"{path} is damaged or belongs to another model: its checksum is wrong")
    return path
