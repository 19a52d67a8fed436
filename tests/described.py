"""A graph whose answers only text or attributes give away, and a tiny sentence encoder."""

import itertools
import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support import write_facts, write_splits

WORDS = ["".join(own) for own in itertools.product("bdfgklmnprst", "aeiou", ["la", "ro", "ni"])]
TRADES, FILLERS = WORDS[:60], WORDS[60:]
TOWNS, BARE = 600, 12  # the last few have no fact


def write_encoder(folder):
    """Each word has a random vector. "smithy" is a second word for the first trade."""
    folder.mkdir()
    vocabulary = {word: at for at, word in enumerate(["?", *WORDS, "smithy"])}
    vectors = np.random.default_rng(0).normal(size=(len(vocabulary), 128)).astype(np.float32)
    vectors[0], vectors[-1] = 0.01, vectors[1]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["hidden"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["B", "T"])],
        [helper.make_tensor_value_info("hidden", TensorProto.FLOAT, ["B", "T", 128])],
        [numpy_helper.from_array(vectors, "vectors")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, folder / "model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


class Towns:
    """A town's description names its trade, a road leads somewhere near, and `zone` is `in`."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.trades = rng.integers(len(TRADES), size=TOWNS)
        self.places = rng.uniform((40, 0), (50, 10), (TOWNS, 2)).round(3)
        self.zones = rng.integers(8, size=TOWNS)
        self.texts = [" ".join([TRADES[own], *rng.choice(FILLERS, 2)]) for own in self.trades]
        linked = self.places[:-BARE]
        nearest = np.linalg.norm(linked[:, None] - linked, axis=2).argsort(axis=1)[:, 1:9]
        self.facts = [(f"t{n}", "road", f"t{rng.choice(own)}") for n, own in enumerate(nearest)]
        self.facts += [(f"t{n}", "trade", f"k{self.trades[n]}") for n in range(len(linked))]
        self.fixed = [(f"t{n}", "in", f"z{self.zones[n]}") for n in range(len(linked))]
        self.facts = [self.facts[at] for at in rng.permutation(len(self.facts))]

    def write(self, folder):
        train, valid = self.facts[240:] + self.fixed[20:], self.facts[:160] + self.fixed[:20]
        write_splits(folder / "data", train=train, valid=valid, test=self.facts[160:240])
        rows = [("id", "label", "description", "lat", "lon", "zone")]
        rows += [(f"k{n}", word, "", "", "", "") for n, word in enumerate(TRADES)]
        rows += [
            (f"t{n}", f"T {n}", self.texts[n], *map(str, self.places[n]), f"Z{self.zones[n]}")
            for n in range(TOWNS)
        ]
        write_facts(folder / "labels.tsv", rows)
        write_encoder(folder / "encoder")

    def kilometres(self, place, town):
        (a, b), (c, d) = np.radians([place, self.places[int(town[1:])]])
        half = np.sin((a - c) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((b - d) / 2) ** 2
        return 2 * 6371 * np.arcsin(np.sqrt(half))
