"""What the rules that reach a candidate say of it."""

import numpy as np

from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count, stretched

# Fields of `rules.support.SUPPORT`, as they are and on a logarithmic scale.
_PLAIN = ("best", "best_chance", "best_local", "nearness")
_STRETCHED = (
    *("best", "second", "third", "best_of_one_step", "best_of_two_steps"),
    *("confidence_sum", "path_sum", "best_chance", "chance_sum", "best_local", "local_sum"),
)


class RuleSupport(FeatureBlock):
    names = (
        *(f"rule_{field}" for field in _PLAIN),
        *(f"log_rule_{field}" for field in _STRETCHED),
        "log_rule_count",
    )

    def __call__(self, candidates: Candidates) -> Columns:
        support = candidates.rule_support
        assert support is not None
        logs = stretched(support.view(np.float32)).view(support.dtype)
        return (
            *(support[field] for field in _PLAIN),
            *(logs[field] for field in _STRETCHED),
            log_count(support["rule_count"]),
        )
