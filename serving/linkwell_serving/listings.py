"""Lists of answers that print as tables."""

from collections.abc import Iterator, Sequence

from linkwell_core.ranking.rankings import in_digits
from linkwell_core.rules.evidence import NO_EVIDENCE, Evidence
from linkwell_core.system.printing import Printable
from linkwell_serving.types import Entity, Prediction, RelationPrediction


class Predictions(Printable, list[Prediction]):
    def lines(self) -> Iterator[str]:
        yield "rank     score  probability  entity"
        for rank, (entity, score, probability, known, evidence, label) in enumerate(self, 1):
            chance = "known" if known else "" if probability is None else in_digits(probability)
            yield f"{rank:>4}  {score:>z8.3f}  {chance:>11}  {_labelled(entity, label)}"
            if evidence is not None:
                yield from evidence_lines(evidence, " " * 6)


class Relations(Printable, list[RelationPrediction]):
    def lines(self) -> Iterator[str]:
        yield "rank     score  relation"
        for rank, (relation, score, known, label) in enumerate(self, 1):
            yield f"{rank:>4}  {score:>z8.3f}  {_labelled(relation, label)}{'  [known]' * known}"


class Entities(Printable, list[Entity]):
    def lines(self) -> Iterator[str]:
        if not self:
            yield "No entity matches."
            return
        is_similar = self[0].similarity is not None
        yield f"{'cosine  ' if is_similar else ''}  facts  entity"
        for name, label, types, fact_count, similarity in self:
            kinds = f"  [{', '.join(types)}]" if types else ""
            cosine = f"{similarity:6.3f}  " if is_similar else ""
            yield f"{cosine}{fact_count:7,}  {_labelled(name, label)}{kinds}"


def evidence_lines(evidence: Sequence[Evidence], indent: str) -> Iterator[str]:
    return (f"{indent}{line}" for line in [*map(str, evidence)] or [NO_EVIDENCE])


def _labelled(name: str, label: str | None) -> str:
    return f"{label} ({name})" if label and label != name else name
