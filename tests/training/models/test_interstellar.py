import itertools
import re

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from scipy.special import expit as sigmoid

import linkwell
from linkwell_training.models.cell import MACRO_SIZES, MATRICES, MICRO_SIZES, Cell
from linkwell_training.models.interstellar import Interstellar, Recurrence
from linkwell_training.runs.settings import Settings
from support import sample_cells
from trainings import learnt, loop_on


def every(sizes):
    return list(itertools.product(*map(range, sizes)))


def by_its_equations(cell, recurrence, entities, relations):
    """Runs the printed equations in NumPy, over one walk [L, D]."""

    def complex_product(a, b):
        product = np.prod([x[: len(x) // 2] + 1j * x[len(x) // 2 :] for x in (a, b)], axis=0)
        return np.concatenate([product.real, product.imag])

    weights = {name: tensor.numpy() for name, tensor in recurrence.state_dict().items()}
    names = {"tanh": np.tanh, "sigmoid": sigmoid, "times": complex_product, "h": entities[0]}
    names |= {name: weights[f"matrices.{name}"] for name in cell.matrices}

    def gated(a, b):
        part = {"Os": "entity", "Or": "relation", "v": "output"}[names["target"]]
        gate = sigmoid(weights[f"gates.{part}.weight"] @ np.concatenate([a, b]))
        return gate * b + (1 - gate) * a

    program = re.sub(r"(W\d)·(\w+)", r"\1.dot(\2)", str(cell)).replace("⊙", "*")
    operand = r"(W\d\.dot\(\w+\)|\w+)"
    program = re.sub(f"{operand} ⊗ {operand}", r"times(\1, \2)", program)
    outputs = []
    for s, r in zip(entities, relations, strict=True):
        names |= {"s": s, "r": r, "gated": gated}
        for equation in program.split("; "):
            names["target"], formula = equation.split(" = ")
            names[names["target"]] = eval(formula, names)
        names["h"] = names["Or"]
        outputs.append(names["v"])
    return np.stack(outputs)


def test_there_are_676_macro_and_576_micro_architectures():
    macros = {Cell.from_macro(choices): choices for choices in every(MACRO_SIZES)}
    assert len(macros) == 676
    assert all(cell.macro() == choices for cell, choices in macros.items())
    assert len({Cell().with_micro(choices) for choices in every(MICRO_SIZES)}) == 576


def test_the_published_cell_for_dbp_wd_prints_as_in_the_paper():
    cell = Cell("add", "tanh", "h", "add", "tanh", "Os", "complex", ("W3", "W4", "W6"))
    assert str(cell) == "Os = tanh(s + h); Or = tanh(W3·h + W4·r); v = Os ⊗ W6·Or"


@torch.no_grad()
def test_every_macro_architecture_computes_the_equations_that_it_prints():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    for macro in every(MACRO_SIZES):
        cell = Cell.from_macro(macro).with_micro(rng.integers(MICRO_SIZES))
        supernet = Recurrence(replace(cell, matrices=MATRICES), 4).double()
        for parameter in supernet.parameters():
            parameter.normal_()
        supernet.cell = cell
        walk = torch.randn(2, 1, 3, 4, dtype=torch.float64)
        expected = by_its_equations(cell, supernet, *walk[:, 0].numpy())
        np.testing.assert_allclose(supernet(*walk)[0], expected, atol=1e-9, err_msg=str(cell))


def test_a_cell_survives_a_settings_file():
    for cell in sample_cells(50):
        assert Settings().updated(cell.as_settings()).interstellar.cell == cell


@torch.no_grad()
def test_a_query_is_answered_by_a_walks_first_step():
    for cell in sample_cells(10):
        settings = Settings().updated({"interstellar.width": 6} | cell.as_settings())
        model = Interstellar(9, 4, settings).eval()
        entities, relations = torch.randint(9, (5, 3)), torch.randint(4, (5, 3))
        torch.testing.assert_close(
            model(entities[:, 0], relations[:, 0]), model(entities, relations)[::3]
        )


@pytest.mark.parametrize("cell", [{}, {"relation_input": "h"}])
def test_a_cell_learns_the_graph_with_rows_within_norm_1(cities, cell):
    config = {"model": "interstellar", "interstellar": {"width": 32, "cell": cell}}
    model, mrr = learnt(cities, config, 4 if cell else 20)
    assert loop_on(cities, config)[1].walk_length == (3 if cell else 1)
    assert mrr > 0.5  # chance is 0.04
    assert model.table().view(-1, 32).norm(dim=1).max() < 1.0001


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"output_input": "r"}, "cell.output_input .* Os, h, s, zero"),
        ({"relation_combinator": "gated"}, "relation_input is zero, so .* must be add"),
        ({"matrices": ["W7"]}, r"cell.matrices .* W6, not \['W7'\]"),
        ({"matrices": "W1"}, "a list of"),
        ({"activation": "tanh"}, "unknown setting interstellar.cell.activation"),
    ],
)
def test_a_cell_outside_the_space_is_refused(cell, message):
    with pytest.raises(linkwell.InputError, match=message):
        Settings().updated({"interstellar": {"cell": cell}})
