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
    DamagedError,
    InputError,
    LinkwellError,
    ModelError,
    OverloadedError,
    SetupError,
    UnavailableError,
    UnknownNameError,
)
from linkwell_core.progress import Progress
from linkwell_serving.answers import Answer, ModelInfo, Prediction, Query

__all__ = [
    "Answer",
    "DamagedError",
    "InputError",
    "LinkwellError",
    "ModelError",
    "ModelInfo",
    "OverloadedError",
    "Prediction",
    "Progress",
    "Query",
    "SetupError",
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
