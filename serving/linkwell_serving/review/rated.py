"""A fact to review, and its message."""

from typing import NamedTuple

from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_serving.generated import link_prediction_pb2 as pb

MAX_LISTED = 1000

FactIds = tuple[int, int, int]


class RatedFact(NamedTuple):
    fact: FactIds
    probability: float
    mirror: int | None = None
    reason: str = ""
    expected: FactIds | None = None

    def message(self, vocabulary: Vocabulary) -> pb.RatedFact:
        message = pb.RatedFact(probability=self.probability, reason=self.reason)
        _fill(message.fact, message.labelled, self.fact, vocabulary)
        if self.expected:
            _fill(message.expected, message.expected_labelled, self.expected, vocabulary)
        if self.mirror is not None:
            message.mirror = vocabulary.relations.names[self.mirror]
        return message


def _fill(named: pb.Triple, labelled: pb.Triple, fact: FactIds, vocabulary: Vocabulary) -> None:
    kinds = vocabulary.entities, vocabulary.relations, vocabulary.entities
    for role, kind, at in zip(("head", "relation", "tail"), kinds, fact, strict=True):
        setattr(named, role, kind.names[at])
        setattr(labelled, role, kind.shown(at))
