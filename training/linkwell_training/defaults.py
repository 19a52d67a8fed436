"""Default settings that follow from a graph's shape."""

import math
from typing import Any

from linkwell_core.dataset import Dataset
from linkwell_core.graph import Graph
from linkwell_training.settings import Settings

DEFAULT_TIME_LIMIT = 20 * 60
_MAX_EPOCHS = 300

# A graph is dense when a query's answers are, on average, this share of the entities. There the
# paper's loss sees enough positives to beat softmax, and the model overfits unless held back.
_DENSE_FROM = 0.02
_DENSE = {
    "loss": "bce",
    "answer_weighting": 0.0,
    "batch_size": 128,
    "weight_decay": 1.0,
    "acre": {"input_dropout": 0.3, "channel_dropout": 0.3, "hidden_dropout": 0.4},
}
# The parallel form learns a dense graph sooner, and a longer schedule leaves it worse.
_DENSE_EPOCHS = {"acre-parallel": 60, "acre-serial": 200}
# From here, scoring every entity would be most of a step's work.
_SAMPLED_FROM_ENTITIES = 20_000
_NEGATIVES = 4096
# A small graph gets smaller batches, so that an epoch still has several steps.
_MIN_STEPS_PER_EPOCH = 8
_MIN_BATCH_SIZE = 32


def settings_for(dataset: Dataset, chosen: dict[str, Any]) -> Settings:
    """The user's `chosen` settings, over defaults for this graph."""
    entity_count = len(dataset.vocabulary.entities)
    _, _, answer_counts = Graph(dataset.train, len(dataset.vocabulary.relations)).queries()
    settings = Settings(epochs=_MAX_EPOCHS)
    if answer_counts.mean() / entity_count >= _DENSE_FROM:
        settings = settings.updated(
            _DENSE | {"epochs": _DENSE_EPOCHS[settings.updated(chosen).model]}
        )

    fitting_batch = max(_MIN_BATCH_SIZE, math.ceil(len(answer_counts) / _MIN_STEPS_PER_EPOCH))
    defaults: dict[str, Any] = {"batch_size": min(settings.batch_size, fitting_batch)}
    if entity_count >= _SAMPLED_FROM_ENTITIES:
        defaults["negatives"] = _NEGATIVES
    if chosen.get("epochs") is None:
        defaults["time_limit"] = DEFAULT_TIME_LIMIT
    return settings.updated(defaults).updated(chosen)
