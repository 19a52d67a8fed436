"""What tests share: a small graph, hand-made bundles, and the real CLI."""

import itertools
import multiprocessing
import os
import subprocess
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from linkwell import Prediction
from linkwell_core.bundle import storage as bundle
from linkwell_core.bundle.contents import Contents, Probes
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_training.models.cell import MACRO_SIZES, MICRO_SIZES, Cell

LINKWELL = [sys.executable, "-m", "linkwell"]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
WEAK_MODEL = {"model": "complex", "epochs": 3, "complex": {"width": 16}}
SMALL_MODEL = {"batch_size": 64, "acre": {"width": 18, "channels": 4}}


def write_facts(path, facts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(fact) + "\n" for fact in facts), encoding="utf-8")
    return path


def facts_of(text):
    """Facts from "a r b / c r d"."""
    return [Fact(*fact.split()) for fact in text.split("/")]


def write_splits(folder, **splits):
    for name, facts in splits.items():
        write_facts(folder / f"{name}.tsv", facts_of(facts) if isinstance(facts, str) else facts)
    return folder


def workplaces(folder, test_seed=0):
    """A split folder in which most people live where their employer is based.

    `test_seed` picks which half of the spare facts is the test file.
    """
    rng = np.random.default_rng(0)
    cities, employers = rng.integers(150, size=200), rng.integers(200, size=900)
    train = [(f"firm{f}", "based_in", f"city{city}") for f, city in enumerate(cities)]
    train += [(f"person{p}", "works_at", f"firm{firm}") for p, firm in enumerate(employers)]
    homes = np.where(rng.random(900) < 0.8, cities[employers], rng.choice(cities, 900))
    lives = [(f"person{p}", "lives_in", f"city{city}") for p, city in enumerate(homes)]
    spare = np.random.default_rng(test_seed).permutation(lives[600:])[:150].tolist()
    return write_splits(folder, train=train + lives[:450], valid=lives[450:600], test=spare)


def read_facts(path):
    return [Fact(*line.split("\t")) for line in path.read_text(encoding="utf-8").splitlines()]


def sample_cells(count):
    rng = np.random.default_rng(0)
    return [
        Cell.from_macro(rng.integers(MACRO_SIZES)).with_micro(rng.integers(MICRO_SIZES))
        for _ in range(count)
    ]


def make_bundle(path, entities, relations, facts, table, entity_parts, relation_parts):
    """A bundle of no model family: its query vector is an entity's part plus a relation's.

    Unless those parts are the table itself, they follow it in each row, where no query scores them.
    """
    width, is_table = np.shape(table)[1], entity_parts is table
    rows = np.asarray(table if is_table else np.hstack([table, entity_parts]), np.float32)
    picks_part = np.eye(rows.shape[1], k=0 if is_table else -width, dtype=np.float32)
    relation_parts = np.pad(np.float32(relation_parts), ((0, 0), (0, rows.shape[1] - width)))
    shape = ["B", rows.shape[1]]
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["vector", "picks_part"], ["left"]),
            helper.make_node("Gather", ["relation_parts", "relation"], ["right"]),
            helper.make_node("Add", ["left", "right"], ["query"]),
        ],
        "encoder",
        [
            helper.make_tensor_value_info("vector", TensorProto.FLOAT, shape),
            helper.make_tensor_value_info("relation", TensorProto.INT64, ["B"]),
        ],
        [helper.make_tensor_value_info("query", TensorProto.FLOAT, shape)],
        [
            numpy_helper.from_array(picks_part, "picks_part"),
            numpy_helper.from_array(relation_parts, "relation_parts"),
        ],
    )
    path.mkdir()
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, path / bundle.ENCODER)
    vocabulary = Vocabulary(Names("entity", entities), Names("relation", relations))
    scores = (rows[:1] @ picks_part + relation_parts[:1]) @ rows.T
    best = np.argsort(-scores)[:, :3]
    zero = np.zeros(1, np.int64)
    contents = Contents(
        model="sum",
        vocabulary=vocabulary,
        table=rows,
        embedding_width=width,
        learnt_facts=vocabulary.encode(facts),
        other_known_facts=vocabulary.encode([]),
        retracted_facts=vocabulary.encode([]),
        probes=Probes(zero, zero, best, np.take_along_axis(scores, best, 1)),
        metrics={"test_mrr": 0.5},
    )
    bundle.write_bundle(path, contents)
    return path


def fixed_bundle(path, scores, facts):
    """A bundle that gives each entity the same score for every query."""
    facts = facts_of(facts) if isinstance(facts, str) else facts
    relations = sorted({fact[1] for fact in facts})
    table = [[score] for score in scores.values()]
    parts = np.ones((len(scores), 1)), np.zeros((2 * len(relations), 1))
    return make_bundle(path, list(scores), relations, facts, table, *parts)


class World:
    """A random bundle with a hub, and brute-force answers. Whole numbers make ties exact."""

    def __init__(self, path, size=3000):
        rng = np.random.default_rng(0)
        self.entities = [f"e{n}" for n in range(size)]
        self.relations = ["r", "loops"]
        self.table = rng.integers(-9, 10, (size, 6))
        self.entity_parts = rng.integers(-5, 6, (size, 6))
        self.relation_parts = rng.integers(-5, 6, (4, 6))
        best_for_hub = np.argsort(-self.table @ (self.entity_parts[0] + self.relation_parts[0]))
        links = {(0, t) for t in best_for_hub[:2500]} | set(
            map(tuple, rng.integers(40, size=(600, 2)))
        )
        self.facts = sorted(Fact(f"e{h}", "r", f"e{t}") for h, t in links if h != t)
        self.facts += [Fact("e1", "loops", "e1"), Fact("e1", "loops", "e2")]
        parts = self.table, self.entity_parts, self.relation_parts
        self.path = make_bundle(path, self.entities, self.relations, self.facts, *parts)

    def expected(self, query, k=10, include_known=False):
        head, relation, tail = query
        given = head or tail
        directed = self.relations.index(relation) + (0 if head else 2)
        scores = self.table @ (self.entity_parts[int(given[1:])] + self.relation_parts[directed])
        barred = set() if relation == "loops" else {given}
        pairs = ((h, t) if head else (t, h) for h, r, t in self.facts if r == relation)
        known = {answer for asked, answer in pairs if asked == given}
        if not include_known:
            barred |= known
        ranked = sorted(zip(self.entities, scores.tolist(), strict=True), key=lambda pair: -pair[1])
        return [
            Prediction(*pair, known=pair[0] in known) for pair in ranked if pair[0] not in barred
        ][:k]


def trained_scores(model, entities, relations):
    """[B, E], by the model's own forward pass."""
    import torch

    return model(torch.tensor(entities), torch.tensor(relations)).detach().numpy()


def served_scores(predictor, entities, relations):
    return predictor.scorer.score_all(predictor.scorer.encode(entities, relations))


def killed_at(step, work):
    """Run `work` in a process that dies, as by kill -9, at its `step`th change to the disk.

    Gives False if `work` ended first.
    """

    def doomed():
        changes = itertools.count()

        def hook(event, _):
            is_change = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if is_change and next(changes) == step:
                os._exit(9)

        sys.addaudithook(hook)
        work()

    process = multiprocessing.get_context("fork").Process(target=doomed)
    process.start()
    process.join()
    assert process.exitcode in (0, 9)
    return process.exitcode == 9


def contents_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def scored(predictions):
    return [(p.entity, p.score) for p in predictions]


def run_cli(*arguments, env=None, **options):
    return subprocess.run(
        [*LINKWELL, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=300,
        **options,
    )


def served_mrr(model, facts):
    """By where each of `facts` stands in the model's lists, among what is not one of them."""
    ranks, everything = [], model.model_info().entity_count
    for h, r, t in facts:
        tails = [(h, r, p.entity) for p in model.predict_tail(h, r, everything)]
        heads = [(p.entity, r, t) for p in model.predict_head(t, r, everything)]
        for offered in (tails, heads):
            rivals = [fact for fact in offered if fact == (h, r, t) or fact not in facts]
            ranks.append(1 + rivals.index((h, r, t)) if (h, r, t) in rivals else np.inf)
    return np.mean(1 / np.array(ranks))
