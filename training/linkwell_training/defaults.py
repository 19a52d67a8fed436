"""Default settings that follow from a graph's shape."""

from typing import Any

from linkwell_core.dataset import Dataset
from linkwell_training.settings import Settings

DEFAULT_TIME_LIMIT = 20 * 60
_MAX_EPOCHS = 200


def settings_for(dataset: Dataset, chosen: dict[str, Any]) -> Settings:
    """The user's `chosen` settings, over defaults for this graph."""
    defaults: dict[str, Any] = {"epochs": _MAX_EPOCHS}
    if chosen.get("epochs") is None:
        defaults["time_limit"] = DEFAULT_TIME_LIMIT
    return Settings().updated(defaults).updated(chosen)
