"""What the rules that reach a candidate say of it."""

import numpy as np

from linkwell_core.arrays import Floats
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import COUNT, SHARE, FeatureBlock
from linkwell_core.rules.support import FIELDS

# As they are, and on a logarithmic scale.
_PLAIN = ("best", "best_chance", "best_local", "nearness")
_SHARES = (
    *("best", "second", "third", "best_of_one_step", "best_of_two_steps"),
    *("confidence_sum", "path_sum", "best_chance", "chance_sum", "best_local", "local_sum"),
)
_PLACES = np.array([*map(FIELDS.index, (*_PLAIN, *_SHARES, "rule_count"))])


class RuleSupport(FeatureBlock):
    logged = {f"log_rule_{field}": SHARE for field in _SHARES} | {"log_rule_count": COUNT}
    names = (*(f"rule_{field}" for field in _PLAIN), *logged)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        support = candidates.rule_support
        assert support is not None
        fields = np.ndarray((*support.shape, len(FIELDS)), np.float32, support)
        found[:] = fields.transpose(2, 0, 1)[_PLACES]
