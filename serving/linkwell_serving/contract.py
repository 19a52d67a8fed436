"""The proto file with its comments, from which the OpenAPI document and the manual are made."""

import inspect
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

_SERVICES, _MESSAGES, _MEMBERS = 6, 4, 2  # the numbers by which a comment says where it stands


class Contract:
    """Each part comes as protobuf's descriptor of it, with its comment."""

    def __init__(self) -> None:
        stored = files("linkwell_serving.generated").joinpath("link_prediction.binpb").read_bytes()
        [self._file] = FileDescriptorSet.FromString(stored).file
        places = self._file.source_code_info.location
        self._comments = {tuple(own.path): inspect.cleandoc(own.leading_comments) for own in places}
        [self._service] = self._file.service
        self.name = f"{self._file.package}.{self._service.name}"
        self.description = self._comments[_SERVICES, 0]

    def methods(self) -> list[tuple[Any, str]]:
        return self._commented(self._service.method, _SERVICES, 0, _MEMBERS)

    def messages(self) -> Iterator[tuple[Any, str, list[tuple[Any, str]]]]:
        """And the fields of each."""
        for at, (message, comment) in enumerate(
            self._commented(self._file.message_type, _MESSAGES)
        ):
            yield message, comment, self._commented(message.field, _MESSAGES, at, _MEMBERS)

    def _commented(self, parts: Any, *path: int) -> list[tuple[Any, str]]:
        return [(own, " ".join(self._comments[*path, at].split())) for at, own in enumerate(parts)]


def short_name(full_name: str) -> str:
    return full_name.rpartition(".")[2]


def map_entry(field: Any, message: Any) -> Any:
    """The message of a key and a value, if `field` is a map."""
    entries = (own for own in message.nested_type if own.options.map_entry)
    return next((own for own in entries if own.name == short_name(field.type_name)), None)
