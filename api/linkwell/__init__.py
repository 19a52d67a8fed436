"""linkwell: from a file of facts to a service that predicts the missing ones."""

from linkwell.verbs import (
    align,
    connect,
    embeddings,
    evaluate,
    export,
    load,
    predict,
    search,
    serve,
    train,
)
from linkwell_core.errors import (
    AuthenticationError,
    DamagedError,
    InputError,
    LinkwellError,
    ModelError,
    OverloadedError,
    SetupError,
    UnavailableError,
    UnknownNameError,
)
from linkwell_core.facts import Fact
from linkwell_core.paths.evidence import Evidence
from linkwell_core.progress import Progress
from linkwell_serving.answers import (
    Answer,
    Entity,
    EntityFacts,
    Explanation,
    KnownAnswers,
    ModelInfo,
    Prediction,
    Query,
    TripleScore,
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
    "LinkwellError",
    "ModelError",
    "ModelInfo",
    "OverloadedError",
    "Prediction",
    "Progress",
    "Query",
    "SetupError",
    "TripleScore",
    "UnavailableError",
    "UnknownNameError",
    "align",
    "connect",
    "embeddings",
    "evaluate",
    "export",
    "load",
    "predict",
    "search",
    "serve",
    "train",
]
