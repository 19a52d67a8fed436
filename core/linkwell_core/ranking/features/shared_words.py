"""Whether one end's text mentions the other, which a sentence's vector only hints at."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import FeatureBlock
from linkwell_core.side.rows import Rows, row_at
from linkwell_core.side.words import BUCKETS, NAME_WORDS, WORDS
from linkwell_core.system.compiling import compiled
from linkwell_core.system.scratch import zeroed


class SharedWords(FeatureBlock):
    """Words count by their rarity. A mention is the share of a name's that the other text has."""

    names = (
        "words_in_both_names",
        "words_mention_candidate",
        "words_mention_own",
        "words_in_both_texts",
        "words_name_share",
        "words_early_candidate",  # 1 where that mention begins the text, as a definition's does
        "words_early_own",
    )

    def fill(self, candidates: Candidates, found: Floats) -> None:
        text = self.side.text
        assert text
        marks = zeroed(BUCKETS, np.int32)
        _share(text.words, text.rarities, marks, candidates.entities, candidates.ids, found)


@compiled
def _share(
    words: Rows, rarities: Floats, marks: SmallIds, entities: Ids, ids: Ids, found: Floats
) -> None:
    """A word's mark is 1 if the query's name has it, plus twice its place in the rest, from 1."""
    for row in range(len(ids)):
        own = row_at(words, entities[row])
        own_weight = np.float32(1e-6)
        for at in range(WORDS):
            marks[own[at]] += 1 if at < NAME_WORDS else 2 * (at - NAME_WORDS + 1)
            own_weight += rarities[own[at]] * (at < NAME_WORDS)
        marks[0] = 0
        for place in range(ids.shape[1]):
            theirs = row_at(words, ids[row, place])
            sums, weight = found[:, row, place], np.float32(1e-6)
            for at in range(WORDS):
                mark, rarity = marks[theirs[at]], rarities[theirs[at]]
                if at < NAME_WORDS:
                    weight += rarity
                    sums[0] += rarity * (mark & 1)
                    if mark > 1:
                        sums[1] += rarity
                        sums[5] = max(sums[5], rarity / np.sqrt(np.float32(mark >> 1)))
                elif mark:
                    sums[3] += rarity * (mark > 1)
                    if mark & 1:
                        sums[2] += rarity
                        sums[6] = max(sums[6], rarity / np.sqrt(np.float32(at - NAME_WORDS + 1)))
            sums[1], sums[2], sums[4] = sums[1] / weight, sums[2] / own_weight, sums[0] / weight
        for at in range(WORDS):
            marks[own[at]] = 0
