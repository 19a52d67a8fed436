"""linkwell: from a file of facts to a service that predicts the missing ones."""

from linkwell.verbs.bundles import evaluate, export
from linkwell.verbs.inspecting import inspect
from linkwell.verbs.learning import align, audit, search, train, update
from linkwell.verbs.querying import connect, embeddings, load, predict, score, suggest
from linkwell.verbs.serving import bench, serve
from linkwell_core.errors import (
    AuthenticationError,
    DamagedError,
    InputError,
    LinkwellError,
    ModelError,
    OverloadedError,
    ReadOnlyError,
    SetupError,
    UnavailableError,
    UnknownNameError,
)
from linkwell_core.graph.facts import Fact
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.rules.evidence import Evidence
from linkwell_core.system.progress import Progress
from linkwell_serving.interface import LinkPredictor
from linkwell_serving.types import (
    Answer,
    Entity,
    EntityFacts,
    Explanation,
    KnownAnswers,
    ModelInfo,
    Prediction,
    Query,
    RelationPrediction,
    Write,
)

__all__ = [
    "Answer",
    "AuthenticationError",
    "DamagedError",
    "Entity",
    "EntityFacts",
    "Evidence",
    "Explanation",
    "Fact",
    "InputError",
    "KnownAnswers",
    "LinkPredictor",
    "LinkwellError",
    "ModelError",
    "ModelInfo",
    "OverloadedError",
    "Prediction",
    "Progress",
    "Query",
    "ReadOnlyError",
    "RelationPrediction",
    "SetupError",
    "TripleScore",
    "UnavailableError",
    "UnknownNameError",
    "Write",
    "align",
    "audit",
    "bench",
    "connect",
    "embeddings",
    "evaluate",
    "export",
    "inspect",
    "load",
    "predict",
    "score",
    "search",
    "serve",
    "suggest",
    "train",
    "update",
]
