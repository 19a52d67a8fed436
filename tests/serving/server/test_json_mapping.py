import json

import numpy as np
from google.protobuf import json_format

from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.server.transport.json_mapping import json_of


def test_predictions_are_written_as_protobuf_writes_them():
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=500) * 10 ** rng.uniform(-12, 6, 500)).tolist()
    predictions = [pb.Prediction(entity='"é', score=own, probability=own) for own in floats]
    evidence = pb.Evidence(text="why", paths=[pb.Path(support=3)])
    predictions.append(pb.Prediction(entity="a", known=True, label="A", evidence=evidence))
    # So that a new field is not forgotten here:
    used = {field.name for own in predictions for field, _ in own.ListFields()}
    assert used == set(pb.Prediction.DESCRIPTOR.fields_by_name)

    results = [{"predictions": predictions}, {"error": {"status": "NOT_FOUND"}}, {}]
    for method, message in {
        "PredictHead": pb.PredictHeadResponse(predictions=predictions, revision=7),
        "PredictBatch": pb.PredictBatchResponse(results=results, model_version="v"),
    }.items():
        assert json.loads(
            json_of(method, message.SerializeToString())
        ) == json_format.MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
