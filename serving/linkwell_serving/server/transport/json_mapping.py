"""Between serialised messages and JSON, in protobuf's mapping with its own field names."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from google.protobuf import json_format

from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.wire import REQUESTS, RESPONSES


def request_from(method: str, body: bytes) -> bytes:
    fields = json.loads(body or b"{}")
    if not isinstance(fields, dict):
        raise ValueError("send an object")
    return bytes(json_format.ParseDict(fields, REQUESTS[method]()).SerializeToString())


def json_of(method: str, response: bytes) -> str:
    return msgspec.json.encode(_fields(RESPONSES[method].FromString(response))).decode()


def _fields(message: Any) -> dict[str, Any]:
    """Protobuf's own conversion takes longer over a prediction than finding it did."""
    quick: dict[str, Any] = {}
    match message:
        case pb.PredictBatchResponse():
            quick["results"] = [*map(_fields, message.results)]
        case pb.PredictTailResponse() | pb.PredictHeadResponse() | pb.QueryResult():
            quick["predictions"] = _predictions(message.predictions)
    for name in quick:
        message.ClearField(name)
    fields: dict[str, Any] = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return quick | fields | quick


def _predictions(predictions: Sequence[pb.Prediction]) -> list[dict[str, Any]]:
    floats = np.array([(own.score, own.probability) for own in predictions], np.float32)
    listed = []
    # NumPy writes the fewest digits that give the same float32, as protobuf does.
    for own, (score, probability) in zip(predictions, floats.astype("S").tolist(), strict=True):
        fields: dict[str, Any] = {"entity": own.entity, "score": float(score)}
        if own.HasField("probability"):
            fields["probability"] = float(probability)
        fields["known"], fields["label"] = own.known, own.label
        if own.HasField("evidence"):
            fields["evidence"] = _fields(own.evidence)
        listed.append(fields)
    return listed
