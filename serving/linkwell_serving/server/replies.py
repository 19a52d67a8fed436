"""Serialises a batch's replies from its arrays.

Protobuf takes a message's fields in any order. So a prediction is bytes that depend only on its
entity, and then two floats at fixed places.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from linkwell_core.graph.vocabulary import Names
from linkwell_core.ranking.ranker import Lookup
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.live.snapshot import Lineage, Snapshot

_MAX_CACHED = 2**16
_FLOAT_FIELD = np.dtype([("tag", "u1"), ("value", "<f4")])
_TAGS = [p.SerializeToString()[0] for p in (pb.Prediction(score=1), pb.Prediction(probability=1))]

_openings: WeakKeyDictionary[Lineage, dict[int, bytes]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Replier:
    """For lookups of new facts, without evidence. Those of one lineage are equal, and so batch,
    whatever was written between them.
    """

    lineage: Lineage

    def __call__(self, asked: Sequence[tuple[Snapshot, Lookup]]) -> list[bytes]:
        """Each one's PredictTailResponse, which has the bytes of a PredictHeadResponse."""
        latest = max((snapshot for snapshot, _ in asked), key=lambda own: own.state.revision)
        model, rankings = latest.model, latest.model.search([lookup for _, lookup in asked])
        numbers = [rankings.scores]
        if model.ranker.calibrator:
            numbers.append(rankings.probabilities)
        fields = np.empty((len(rankings.ids), len(numbers)), _FLOAT_FIELD)
        fields["tag"], fields["value"] = _TAGS[: len(numbers)], np.column_stack(numbers)

        entities, ids = model.vocabulary.entities, rankings.ids.tolist()
        openings = _openings.setdefault(self.lineage, {})
        if len(openings) > _MAX_CACHED:  # another thread may still be reading these
            openings = _openings[self.lineage] = {}
        for at in set(ids).difference(openings):
            openings[at] = _opening(entities, at, len(numbers))
        pieces = [b""] * (2 * len(ids))
        pieces[::2] = map(openings.__getitem__, ids)
        pieces[1::2] = fields.view(f"V{_FLOAT_FIELD.itemsize * len(numbers)}").ravel().tolist()
        version = model.bundle.model_version
        ending = pb.PredictTailResponse(
            model_version=version, revision=latest.state.revision
        ).SerializeToString()
        return [b"".join(pieces[2 * a : 2 * b]) + ending for a, b in pairwise(rankings.firsts)]


def _opening(entities: Names, at: int, float_count: int) -> bytes:
    """A prediction's tag, its length with the floats to come, and its name and label."""
    named = pb.Prediction(entity=entities.names[at], label=entities.label(at))
    texts = named.SerializeToString()
    named.MergeFrom(pb.Prediction(score=1, probability=1 if float_count > 1 else None))
    whole = pb.PredictTailResponse(predictions=[named]).SerializeToString()
    return whole[: -named.ByteSize()] + texts
