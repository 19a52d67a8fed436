"""What a network reads of a query and its candidates. To add a block, add it to a list here.

A stored network names the features that it was fitted on, so a new block leaves old ones working.
A feature's meaning must never change: give the new meaning a new name.
"""

from collections.abc import Iterable

from linkwell_core.ranking.features.attributes import AttributeValues
from linkwell_core.ranking.features.block import FeatureBlock
from linkwell_core.ranking.features.completeness import Completeness
from linkwell_core.ranking.features.known_answers import KnownAnswers
from linkwell_core.ranking.features.model_score import ModelScore
from linkwell_core.ranking.features.nearby_answers import NearbyAnswers
from linkwell_core.ranking.features.peers import Peers
from linkwell_core.ranking.features.popularity import Popularity
from linkwell_core.ranking.features.query import QueryContext
from linkwell_core.ranking.features.rule_support import RuleSupport
from linkwell_core.ranking.features.shared_neighbours import SharedNeighbours
from linkwell_core.ranking.features.shared_words import SharedWords
from linkwell_core.ranking.features.similarity import Similarity
from linkwell_core.ranking.features.text import TextSupport
from linkwell_core.ranking.network import RERANKED_DEPTH, Layout
from linkwell_core.side.information import SideInformation
from linkwell_core.side.nearby import can_search

CANDIDATE_BLOCKS: tuple[type[FeatureBlock], ...] = (
    RuleSupport,
    SharedNeighbours,
    Peers,
    KnownAnswers,
    Popularity,
    Similarity,
    ModelScore,
)
QUERY_BLOCKS: tuple[type[FeatureBlock], ...] = (QueryContext,)
# A calibrator's. Their candidates are the best answers, with the scores that a caller gets.
SUMMARY_BLOCKS: tuple[type[FeatureBlock], ...] = (QueryContext, Completeness)
TEXT_BLOCKS: tuple[type[FeatureBlock], ...] = (TextSupport, SharedWords)
BLOCKS: tuple[type[FeatureBlock], ...] = tuple(
    dict.fromkeys(
        (
            *CANDIDATE_BLOCKS,
            *QUERY_BLOCKS,
            *SUMMARY_BLOCKS,
            *TEXT_BLOCKS,
            NearbyAnswers,
            AttributeValues,
        )
    )
)
_FROM_TEXT, _FROM_NEARBY = 48, 24
# From the model and from rules. Among few links, candidates are cheap and the model less sure.
_FEW, _MANY = (48, 16), (RERANKED_DEPTH, 32)


def names_of(blocks: Iterable[type[FeatureBlock]]) -> tuple[str, ...]:
    return tuple(name for block in blocks for name in block.names)


def reranker_layout(side: SideInformation, *, is_sparse: bool) -> Layout:
    """All that a new re-ranker can be shown."""
    from_model, from_rules = _MANY if is_sparse else _FEW
    has_places = can_search(side.attributes)
    features = names_of(
        CANDIDATE_BLOCKS + TEXT_BLOCKS * bool(side.text) + (NearbyAnswers,) * has_places
    )
    return Layout(
        from_model=from_model,
        from_rules=from_rules,
        from_text=_FROM_TEXT * bool(side.text),
        from_nearby=_FROM_NEARBY * has_places,
        features=features + (AttributeValues.names_for(side.attributes) if side.attributes else ()),
        query_features=names_of(QUERY_BLOCKS),
    )
