import numpy as np
import pytest

from linkwell_training.data.dataset import load_dataset
from linkwell_training.report.leaks import _Tracer
from support import write_facts


@pytest.mark.parametrize(
    ("table", "is_leak"), [("derived", True), ("copied", True), ("own", False)]
)
def test_a_table_that_was_computed_from_a_relation_gives_it_away(tmp_path, table, is_leak):
    rng = np.random.default_rng(0)
    genes = {f"d{n}": f"g{rng.integers(400)}" for n in range(800)}
    signs = {own: rng.choice(300, 6, replace=False) for own in [*genes, *genes.values()]}
    facts = [(disease, "gene", gene) for disease, gene in genes.items()]
    facts += [(disease, "sign", f"s{n}") for disease in genes for n in signs[disease]]
    for disease, gene in genes.items():
        if table == "copied":
            facts.append((disease, "other", gene))
        else:  # a gene's own signs are related to its disease's, but do not follow from them
            own = signs[disease] if table == "derived" else [*signs[disease][:2], *signs[gene]]
            facts += [(gene, "other", f"s{n}") for n in own]
    dataset = load_dataset(write_facts(tmp_path / "f.tsv", facts), 0)
    names, held = dataset.vocabulary.relations.names, dataset.joined("valid", "test")
    found = _Tracer(dataset.knowledge.links).sources(held[held[:, 1] == names.index("gene")])
    assert {names[relation] for relation, _ in found} == ({"other"} if is_leak else set())


def test_a_fact_that_joins_an_entity_to_itself_is_given_away_by_nothing(tmp_path):
    facts = [(f"p{n}", "same", f"p{n}") for n in range(800)]
    facts += [(f"p{n}", "in", f"{kind}{n % 40}") for n in range(800) for kind in "abc"]
    dataset = load_dataset(write_facts(tmp_path / "f.tsv", facts), 0)
    same, held = dataset.vocabulary.relations.ids["same"], dataset.joined("valid", "test")
    assert len(loops := held[held[:, 1] == same]) >= 20
    assert [*_Tracer(dataset.knowledge.links).sources(loops)] == []
