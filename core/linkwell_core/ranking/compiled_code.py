"""Compiles all of core's inner loops at once, so that no clock or caller waits for one later."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.evaluation.neighbours import neighbour_ranks
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.spelling import compile_spelling
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.ranking.features import SUMMARY_BLOCKS, names_of, reranker_layout
from linkwell_core.ranking.filters import are_allowed
from linkwell_core.ranking.network import RERANKER, Inputs, Layout, Network
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.ranking.top_k import is_excluded
from linkwell_core.rules.choosing import Trial
from linkwell_core.rules.mining import mine_rules
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import PLACE, Column
from linkwell_core.side.information import SideInformation
from linkwell_core.side.rows import Rows
from linkwell_core.side.sentences import SentenceEncoder
from linkwell_core.side.text import Text
from linkwell_core.side.words import BUCKETS, WORDS
from linkwell_core.system.clock import Clock


class _OwnRow(TableScorer):
    def encode_rows(self, rows: Floats, relations: Ids) -> Floats:
        return rows


def _some_side_information() -> SideInformation:
    codes, floats, words = (Rows.of(np.ones((5, WORDS), kind)) for kind in ("i1", "f4", "i4"))
    rows = codes, floats, words, np.ones(BUCKETS, np.float32)
    text = Text(SentenceEncoder(b"", b""), lambda vectors, _: vectors, *rows)
    return SideInformation(Attributes((Column(PLACE, ("at",)),), floats), text)


def compile_all() -> None:
    """By mining and asking a tiny graph. Once the code is stored, this takes a moment."""
    facts = np.array([(0, 0, 1), (0, 0, 3), (0, 1, 1), (2, 0, 1), (2, 0, 3), (2, 1, 3)])
    knowledge = Knowledge.of(Vocabulary(Names("entity", "abcd"), Names("relation", "rs")), facts)
    rules = mine_rules(knowledge.base.links, facts)
    trial = Trial.of(knowledge.base.links, 0, rules.bodies, facts[:, [0, 2]], Clock())
    trial.worth_walking(trial.useful())  # which mining does only on a dense graph
    scorer = _OwnRow(np.eye(4, dtype=np.float32), 4)
    side = _some_side_information()
    ranker = Ranker(scorer, knowledge, rules, side=side)
    layout = Layout(
        from_model=2,
        from_rules=1,
        from_text=1,
        from_nearby=1,
        features=reranker_layout(side, is_sparse=True).features,
        query_features=names_of(SUMMARY_BLOCKS),
    )
    queries = np.arange(2), np.arange(2)
    top = ranker.top_k(*queries, knowledge.excluded(*queries), layout.from_model)
    reranker = Network(layout, lambda *inputs: Inputs(*inputs).is_present.astype(np.float32))
    ranker.having(networks={RERANKER: reranker}).reorder(top)
    knowledge.base.habits.shares(knowledge.links, *queries)
    knowledge.answer_counts(*queries)
    is_excluded(top.ids, top.excluded)
    are_allowed(top.ids, [queries[0]])
    neighbour_ranks(knowledge.links, (*queries, queries[0]), top.excluded, np.ones(2))
    compile_spelling()
    ranker.explainer.explain(0, 0, 1)
    knowledge.changed(knowledge.vocabulary, facts[:0], facts[:1]).links.facts()
    grown = scorer.with_rows(np.array([4]), scorer.rows(queries[0][:1]), np.ones(1, np.bool_))
    grown.top_k(top.vectors, 1, top.excluded)
