"""The public functions. Each imports what it needs on first use, so serving never loads torch."""

from linkwell.verbs.bundles import evaluate, export
from linkwell.verbs.learning import align, search, train, update
from linkwell.verbs.querying import connect, embeddings, load, predict
from linkwell.verbs.serving import bench, serve

__all__ = [
    "align",
    "bench",
    "connect",
    "embeddings",
    "evaluate",
    "export",
    "load",
    "predict",
    "search",
    "serve",
    "train",
    "update",
]
