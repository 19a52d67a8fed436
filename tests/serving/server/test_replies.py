import pytest

import linkwell
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.server.replies import Replier
from support import fixed_bundle


@pytest.mark.parametrize("kind", ["labels and probabilities", "long names"])
def test_replies_parse_as_the_messages_that_protobuf_would_build(labelled, tmp_path, kind):
    names = ["a", "b", *("é" * size for size in (57, 58, 60, 61, 62, 63, 64, 9000))]
    scores = {name: -at for at, name in enumerate(names)}
    plain = kind == "long names"
    model = linkwell.load(fixed_bundle(tmp_path / "b", scores, "b r a") if plain else labelled)
    lookups = [Lookup(at, at % 2, PredictOptions(k=k)) for at, k in enumerate((10, 1, 7, 150))]
    snapshot = Snapshot.of(model)
    replies = Replier(snapshot.lineage)([(snapshot, lookup) for lookup in lookups])
    for reply, ranking in zip(replies, model.search(lookups), strict=True):
        predictions = [prediction._asdict() for prediction in model.named(ranking)]
        version = model.bundle.model_version
        for message in (pb.PredictTailResponse, pb.PredictHeadResponse):
            assert message.FromString(reply) == message(
                predictions=predictions, model_version=version
            )
