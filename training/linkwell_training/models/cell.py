"""An Interstellar cell, described by names (Zhang, Yao and Chen, 2020).

At each step of a walk, the cell reads an entity s, a relation r and its last state h:

    Os = entity_activation(entity_combinator(W1 s, W2 h))
    Or = relation_activation(relation_combinator(W3 relation_input, W4 r))    the next h
    v  = output_combinator(W5 output_input, W6 Or)                            the query

Connections and combinators are the macro level; activations and matrices are the micro level.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from linkwell_core.errors import InputError
from linkwell_training.runs.checks import check_choice, invalid

INPUTS = ("s", "h", "Os", "zero")
COMBINATORS = ("add", "multiply", "complex", "gated")
ACTIVATIONS = ("identity", "tanh", "sigmoid")
MATRICES = ("W1", "W2", "W3", "W4", "W5", "W6")
# An input of zero leaves only addition, so a connection has 3 * 4 + 1 choices.
_CONNECTIONS = (*((i, c) for i in INPUTS[:-1] for c in COMBINATORS), ("zero", "add"))
_FORMS = {"add": "{} + {}", "multiply": "{} ⊙ {}", "complex": "{} ⊗ {}", "gated": "gated({}, {})"}

# The number of choices of each variable that the search draws: 676 and 576 in all.
MACRO_SIZES = (len(COMBINATORS), len(_CONNECTIONS), len(_CONNECTIONS))
MICRO_SIZES = (len(ACTIVATIONS),) * 2 + (2,) * len(MATRICES)


@dataclass(frozen=True)
class Cell:
    entity_combinator: str = "add"
    entity_activation: str = "identity"
    relation_input: str = "zero"
    relation_combinator: str = "add"
    relation_activation: str = "identity"
    output_input: str = "s"
    output_combinator: str = "complex"
    matrices: tuple[str, ...] = ()  # those that are learnt; the others are the identity

    def __post_init__(self) -> None:
        for part in ("entity", "relation", "output"):
            check_choice(f"cell.{part}_combinator", self.combinator(part), COMBINATORS)
        for name in ("entity_activation", "relation_activation"):
            check_choice(f"cell.{name}", getattr(self, name), ACTIVATIONS)
        for part, given in (("relation", self.relation_input), ("output", self.output_input)):
            check_choice(f"cell.{part}_input", given, INPUTS)
            if given == "zero" and self.combinator(part) != "add":
                raise InputError(f"cell.{part}_input is zero, so {part}_combinator must be add")
        if not isinstance(self.matrices, tuple):
            raise invalid("cell.matrices", self.matrices, 'a list such as ["W3", "W4"]')
        for matrix in self.matrices:
            check_choice("each of cell.matrices", matrix, MATRICES)
        object.__setattr__(self, "matrices", tuple(sorted(set(self.matrices))))

    @classmethod
    def from_macro(cls, choices: Sequence[int]) -> Self:
        """The cell with these choices among MACRO_SIZES, and no activation or matrix."""
        entity, relation, output = choices
        return cls(
            entity_combinator=COMBINATORS[entity],
            relation_input=_CONNECTIONS[relation][0],
            relation_combinator=_CONNECTIONS[relation][1],
            output_input=_CONNECTIONS[output][0],
            output_combinator=_CONNECTIONS[output][1],
        )

    def macro(self) -> tuple[int, ...]:
        return (
            COMBINATORS.index(self.entity_combinator),
            _CONNECTIONS.index((self.relation_input, self.relation_combinator)),
            _CONNECTIONS.index((self.output_input, self.output_combinator)),
        )

    def with_micro(self, choices: Sequence[int]) -> Self:
        """This cell's macro level, with these choices among MICRO_SIZES."""
        entity, relation, *learnt = choices
        return replace(
            self,
            entity_activation=ACTIVATIONS[entity],
            relation_activation=ACTIVATIONS[relation],
            matrices=tuple(name for name, used in zip(MATRICES, learnt, strict=True) if used),
        )

    def as_settings(self) -> dict[str, Any]:
        """Shaped like a settings file."""
        return {"interstellar": {"cell": asdict(self)}}

    def combinator(self, part: str) -> str:
        combinator: str = getattr(self, f"{part}_combinator")
        return combinator

    @property
    def reads_entity_output(self) -> bool:
        return "Os" in (self.relation_input, self.output_input)

    @property
    def reads_state(self) -> bool:
        return self.reads_entity_output or "h" in (self.relation_input, self.output_input)

    def __str__(self) -> str:
        """The equations, without Os if nothing reads it."""
        equations = [
            f"Os = {self._term('entity', ('W1', 's'), ('W2', 'h'))}",
            f"Or = {self._term('relation', ('W3', self.relation_input), ('W4', 'r'))}",
            f"v = {self._term('output', ('W5', self.output_input), ('W6', 'Or'))}",
        ]
        return "; ".join(equations[not self.reads_entity_output :])

    def _term(self, part: str, *operands: tuple[str, str]) -> str:
        left, right = (f"{w}·{name}" if w in self.matrices else name for w, name in operands)
        is_alone = operands[0][1] == "zero"
        term = right if is_alone else _FORMS[self.combinator(part)].format(left, right)
        activation = getattr(self, f"{part}_activation", "identity")
        return term if activation == "identity" else f"{activation}({term})"
