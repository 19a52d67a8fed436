"""What a network reads of a query and its candidates. To add a block, add it to a list here.

A stored network names the features that it was fitted on, so a new block leaves old ones working.
A feature's meaning must never change: give the new meaning a new name.
"""

from collections.abc import Iterable

from linkwell_core.ranking.features.block import FeatureBlock
from linkwell_core.ranking.features.completeness import Completeness
from linkwell_core.ranking.features.model_score import ModelScore
from linkwell_core.ranking.features.popularity import Popularity
from linkwell_core.ranking.features.query import QueryContext
from linkwell_core.ranking.features.rule_support import RuleSupport
from linkwell_core.ranking.features.shared_neighbours import SharedNeighbours
from linkwell_core.ranking.features.similarity import Similarity

CANDIDATE_BLOCKS: tuple[type[FeatureBlock], ...] = (
    RuleSupport,
    SharedNeighbours,
    Popularity,
    Similarity,
    ModelScore,
)
QUERY_BLOCKS: tuple[type[FeatureBlock], ...] = (QueryContext,)
# A calibrator's. Their candidates are the best answers, with the scores that a caller gets.
SUMMARY_BLOCKS: tuple[type[FeatureBlock], ...] = (QueryContext, Completeness)
BLOCKS = tuple(dict.fromkeys((*CANDIDATE_BLOCKS, *QUERY_BLOCKS, *SUMMARY_BLOCKS)))


def names_of(blocks: Iterable[type[FeatureBlock]]) -> tuple[str, ...]:
    return tuple(name for block in blocks for name in block.names)
