import numpy as np

from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.runs.settings import settings_for
from support import write_facts

ACRE = {"model": "acre-parallel"}
THIN_FULL_AND_SMALL = [(10_000, 30_000), (10_000, 200_000), (1000, 3000)]


def defaults(path, entities, facts, chosen=None):
    rows = np.random.default_rng(0).integers(entities, size=(facts, 2))
    write_facts(path / "f.tsv", [(f"e{head}", "r", f"e{tail}") for head, tail in rows])
    return settings_for(Shape.of(load_dataset(path / "f.tsv", 0)), ACRE, chosen or {})


def test_defaults_follow_the_graphs_shape(tmp_path):
    dense, sparse, large = (
        defaults(tmp_path, *size) for size in [(50, 500), (2000, 5000), (30_000, 30_000)]
    )
    assert [settings.loss for settings in (dense, sparse, large)] == ["bce", "softmax", "softmax"]
    assert [settings.negatives for settings in (dense, sparse, large)] == [0, 0, 4096]
    assert dense.batch_size < sparse.batch_size


def test_only_a_large_graph_with_few_facts_an_entity_decays_fast():
    shapes = [Shape(e, f, queries=f, validation_facts=500) for e, f in THIN_FULL_AND_SMALL]
    chosen = (settings_for(shape, ACRE) for shape in shapes)
    assert [settings.weight_decay for settings in chosen] == [0.5, 0.2, 0.1]


def test_a_small_validation_set_cannot_pick_an_early_epoch_by_luck():
    shapes = [Shape(1000, 3000, 3000, validation_facts=count) for count in (35, 3000)]
    assert [settings_for(shape, ACRE).tolerance for shape in shapes] == [0.0418, 0]


def test_a_chosen_setting_wins_and_leaves_the_others_adapted(tmp_path):
    plain = defaults(tmp_path, 50, 500).flat()
    chosen = defaults(tmp_path, 50, 500, {"batch_size": 999, "acre": {"width": 8}}).flat()
    assert chosen == plain | {"batch_size": 999, "acre.width": 8}


def test_epochs_replace_the_default_time_limit_but_not_a_chosen_one(tmp_path):
    choices = [{}, {"epochs": 3}, {"epochs": 3, "time_limit": "1m"}]
    assert [defaults(tmp_path, 50, 500, c).time_limit for c in choices] == [1200, None, 60]


def test_a_huge_graph_gets_sparse_updates_and_a_model_that_can_finish_an_epoch():
    huge, usual = (Shape(size, 10 * size, 9 * size, 3000) for size in (80_000, 79_000))
    chosen = settings_for(usual), settings_for(huge), settings_for(huge, {"model": "acre-serial"})
    assert [(s.model, s.sparse_updates) for s in chosen] == [
        ("complex", False),
        ("complex", True),
        ("acre-serial", True),
    ]
