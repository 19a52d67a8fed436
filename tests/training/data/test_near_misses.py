import numpy as np
import pytest

from linkwell_core.graph.vocabulary import Names
from linkwell_training.data import near_misses as module
from linkwell_training.data.near_misses import announce_new_names, near_misses

KNOWN = ["London Heathrow", "Paris Orly Airport", "Zürich", "born_in", "Q64", "http://x.org/Ann"]
LABELS = {"Q64": ["Berlin"], "Q999": ["berlin"]}
LETTERS = np.random.default_rng(0).choice([*"abcdefghijklmnopqrstuvwxyz"], (3000, 9))
CROWD = [*map("".join, LETTERS), *(f"London {n} Airport" for n in range(100))]


@pytest.mark.parametrize(
    ("new", "known"),
    [
        ("Heathrow", "London Heathrow"),
        ("Orly", "Paris Orly Airport"),
        ("the London Heathrow terminals", "London Heathrow"),
        ("Lodnon Heathrow", "London Heathrow"),
        ("ZURICH", "Zürich"),
        ("Xürich", "Zürich"),
        ("Züric", "Zürich"),
        ("bornIn", "born_in"),
        ("Berlim", "Q64"),
        ("Q999", "Q64"),
        ("https://y.org/people#ann", "http://x.org/Ann"),
        ("http://x.org/Ian", None),
        ("London Gatwick", None),
        ("London 100 Airport", None),
        ("Q65", None),
        ("in", None),
        ("?!", None),
    ],
)
def test_a_new_name_is_matched_with_the_known_one_that_it_looks_like(new, known):
    names = Names("entity", [*KNOWN, *CROWD, new], LABELS)
    assert near_misses(names, [new]) == ([(new, known)] if known else [])


def test_many_near_misses_are_counted_without_comparing_all_with_all(monkeypatch, caplog):
    compared, gap = [], module._gap
    monkeypatch.setattr(module, "_gap", lambda *pair: compared.append(pair) or gap(*pair))
    new = [name.upper() for name in CROWD[-200:]]
    announce_new_names(Names("entity", CROWD), Names("entity", CROWD + new))
    assert caplog.messages[0].startswith("200 new entities: ")
    assert caplog.messages[21:] == ["likewise for 180 more new entities"]
    assert len(compared) < 30 * len(new)
