"""Describes the HTTP calls in OpenAPI, from the proto file."""

from functools import cache
from importlib.metadata import version
from typing import Any

from linkwell_serving.contract import Contract, map_entry, short_name
from linkwell_serving.server.transport.http_api import ERROR_CODES

Schema = dict[str, Any]

_SCALARS: dict[str, Schema] = {
    "TYPE_STRING": {"type": "string"},
    "TYPE_BOOL": {"type": "boolean"},
    "TYPE_FLOAT": {"type": "number", "format": "float"},
    "TYPE_DOUBLE": {"type": "number", "format": "double"},
    "TYPE_UINT32": {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    "TYPE_UINT64": {"type": "string", "format": "uint64", "pattern": "^[0-9]{1,19}$"},
}
_FAILURE = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "description": "gRPC's name for it, such as NOT_FOUND."},
        "message": {"type": "string", "description": "The cause, for people."},
    },
    "required": ["status", "message"],
}


@cache
def document(needs_token: bool) -> Schema:
    contract, schemas = Contract(), {"Failure": _FAILURE}
    for message, comment, fields in contract.messages():
        properties = {own.name: _described(_field(own, message), text) for own, text in fields}
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        schemas[message.name] = _described(schema, comment)
    about = {"title": "linkwell", "version": version("linkwell")}
    return {
        "openapi": "3.1.0",
        "info": _described(about, contract.description),
        "servers": [{"url": "."}],
        "paths": {f"/v1/{own.name}": _operation(own, text) for own, text in contract.methods()},
        "security": [{"token": []}] if needs_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(method: Any, comment: str) -> Schema:
    responses = {"200": _body(method.output_type, "The answer.")}
    for code in sorted({*ERROR_CODES.values(), 413, 500}):
        statuses = " or ".join(name for name, own in ERROR_CODES.items() if own == code)
        other = "The request is too large." if code == 413 else "INTERNAL"
        responses[str(code)] = _body("Failure", statuses or other)
    request = _body(method.input_type, "") | {"required": True}
    operation = {"operationId": method.name, "requestBody": request, "responses": responses}
    return {"post": _described(operation, comment)}


def _body(message: str, comment: str) -> Schema:
    return _described({"content": {"application/json": {"schema": _reference(message)}}}, comment)


def _field(field: Any, message: Any) -> Schema:
    if entry := map_entry(field, message):
        return {"type": "object", "additionalProperties": _field(entry.field[1], entry)}
    one = _reference(field.type_name) if field.type_name else _SCALARS[field.Type.Name(field.type)]
    return {"type": "array", "items": one} if field.label == field.LABEL_REPEATED else one


def _reference(message: str) -> Schema:
    return {"$ref": f"#/components/schemas/{short_name(message)}"}


def _described(schema: Schema, comment: str) -> Schema:
    return schema | {"description": comment} if comment else schema
