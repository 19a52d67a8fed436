"""An Interstellar cell, described by names (Zhang, Yao and Chen, 2020).

At each step of a walk, the cell reads an entity s, a relation r and its last state h:

    Os = entity_activation(entity_combinator(W1 s, W2 h))
    Or = relation_activation(relation_combinator(W3 relation_input, W4 r))    the next h
    v  = output_combinator(W5 output_input, W6 Or)                            the query

Connections and combinators are the macro level; activations and matrices are the micro level.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import structs

from linkwell_core.errors import InputError
from linkwell_training.runs.values import Changes, Table, about

Input = Literal["s", "h", "Os", "zero"]
Combinator = Literal["add", "multiply", "complex", "gated"]
Activation = Literal["identity", "tanh", "sigmoid"]
Matrix = Literal["W1", "W2", "W3", "W4", "W5", "W6"]
INPUTS, COMBINATORS, ACTIVATIONS, MATRICES = map(get_args, (Input, Combinator, Activation, Matrix))
# An input of zero leaves only addition, so a connection has 3 * 4 + 1 choices.
_CONNECTIONS: list[Any] = [*((i, c) for i in INPUTS[:-1] for c in COMBINATORS), ("zero", "add")]
_FORMS = {"add": "{} + {}", "multiply": "{} ⊙ {}", "complex": "{} ⊗ {}", "gated": "gated({}, {})"}

# The number of choices of each variable that the search draws: 676 and 576 in all.
MACRO_SIZES = (len(COMBINATORS), len(_CONNECTIONS), len(_CONNECTIONS))
MICRO_SIZES = (len(ACTIVATIONS),) * 2 + (2,) * len(MATRICES)


class Cell(Table, frozen=True):
    entity_combinator: Annotated[Combinator, about("Joins the entity and the state.")] = "add"
    entity_activation: Annotated[Activation, about("Turns that join into Os.")] = "identity"
    relation_input: Annotated[Input, about("What is joined with the relation.")] = "zero"
    relation_combinator: Annotated[Combinator, about("Joins it and the relation.")] = "add"
    relation_activation: Annotated[Activation, about("Turns that join into Or.")] = "identity"
    output_input: Annotated[Input, about("What is joined with Or.")] = "s"
    output_combinator: Annotated[Combinator, about("Joins it and Or into the query.")] = "complex"
    matrices: Annotated[tuple[Matrix, ...], about("Those learnt; others are the identity.")] = ()

    def __post_init__(self) -> None:
        for part, given in (("relation", self.relation_input), ("output", self.output_input)):
            if given == "zero" and self.combinator(part) != "add":
                raise InputError(f"cell.{part}_input is zero, so {part}_combinator must be add")
        structs.force_setattr(self, "matrices", tuple(sorted(set(self.matrices))))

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
        return structs.replace(
            self,
            entity_activation=ACTIVATIONS[entity],
            relation_activation=ACTIVATIONS[relation],
            matrices=tuple(name for name, used in zip(MATRICES, learnt, strict=True) if used),
        )

    def as_settings(self) -> Changes:
        return {"interstellar": {"cell": structs.asdict(self)}}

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
        return "; ".join(equations if self.reads_entity_output else equations[1:])

    def _term(self, part: str, *operands: tuple[str, str]) -> str:
        left, right = (f"{w}·{name}" if w in self.matrices else name for w, name in operands)
        is_alone = operands[0][1] == "zero"
        term = right if is_alone else _FORMS[self.combinator(part)].format(left, right)
        activation = getattr(self, f"{part}_activation", "identity")
        return term if activation == "identity" else f"{activation}({term})"
