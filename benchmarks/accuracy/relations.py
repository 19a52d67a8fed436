"""How well a bundle names the relation of a held-out fact, beside two simpler measures."""

import argparse
import random
from pathlib import Path

import numpy as np

import linkwell
from linkwell_core.io.sources import read_source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path, help="the split folder that it was trained on")
    parser.add_argument("--split", default="test")
    parser.add_argument("--facts", type=int, default=500)
    arguments = parser.parse_args()
    model, splits = linkwell.load(arguments.bundle), read_source(arguments.data).splits
    vocabulary, true = model.vocabulary, {fact for facts in splits.values() for fact in facts}
    held = [fact for fact in splits[arguments.split] if not vocabulary.unknown_names([fact])]
    names, ranks = vocabulary.relations.names, {"linkwell": [], "raw scores": [], "frequency": []}
    everything, sizes = np.arange(len(names)), model.knowledge.base.relation_sizes
    for fact in random.Random(0).sample(held, min(len(held), arguments.facts)):
        [(head, relation, tail)] = vocabulary.encode([fact])
        false = [at for at, name in enumerate(names) if fact._replace(relation=name) not in true]
        found = model.predict_relation(fact.head, fact.tail, len(names), include_known=True)
        served = np.full(len(names), -np.inf)
        served[[vocabulary.relations.ids[p.relation] for p in found]] = [p.score for p in found]
        vectors = model.scorer.encode(np.full(len(names), head), everything)
        raw = model.scorer.score(vectors, np.full((len(names), 1), tail))[:, 0]
        for own, scores in zip(ranks.values(), (served, raw, sizes), strict=True):
            is_offered = scores[relation] > -np.inf
            own.append(1 + (scores[false] >= scores[relation]).sum() if is_offered else np.inf)
    for name, own in ranks.items():
        own = np.array(own)
        print(
            f"{name}: MRR {np.mean(1 / own):.3f}, Hits@1 {np.mean(own == 1):.3f}, {len(own)} facts"
        )


if __name__ == "__main__":
    main()
