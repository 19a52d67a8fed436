"""Between linkwell's types and the proto's messages, both ways. Fields are paired by name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from linkwell_core.errors import InputError, LinkwellError, error_for_status
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Names
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.rankings import Ranking, TripleScore
from linkwell_core.rules.evidence import PATH, Evidence, in_words
from linkwell_serving import types
from linkwell_serving.generated import link_prediction_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["LinkPredictionService"]
REQUESTS = {rpc.name: getattr(pb, rpc.input_type.name) for rpc in SERVICE.methods}
RESPONSES = {rpc.name: getattr(pb, rpc.output_type.name) for rpc in SERVICE.methods}

_RECORDS: dict[type, Any] = {
    pb.Entity: types.Entity,
    pb.ExplainResponse: types.Explanation,
    pb.GetEntityResponse: types.EntityFacts,
    pb.GetModelInfoResponse: types.ModelInfo,
    pb.KnownAnswers: types.KnownAnswers,
    pb.RelationPrediction: types.RelationPrediction,
    pb.Triple: Fact,
    pb.TripleScore: TripleScore,
}
_PLAIN = str, int, float, type(None)
_DEFAULTS = PredictOptions()
_MAX_UINT32 = 2**32 - 1
_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(value: Any) -> Any:
    """A record, or a sequence of them, as a message's constructor takes it."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, types.Explanation):
        return {"triple": encode(value.triple), "evidence": _encode_evidence(value.evidence)}
    if isinstance(value, LinkwellError):
        return {"status": value.status, "message": str(value)}
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(encode, value), strict=True))
    return [*map(encode, value)] if isinstance(value, list | tuple) else value


def decode(value: Any) -> Any:
    """A message as its record, or the value of one of its fields."""
    match value:
        case pb.Prediction():  # by hand, since a reply may hold very many
            evidence = decode(value.evidence) if value.HasField("evidence") else None
            probability = value.probability if value.HasField("probability") else None
            return types.Prediction(
                value.entity, value.score, probability, value.known, evidence, value.label or None
            )
        case str() | int() | float():
            return None if value == "" else value  # a label that is missing
        case Mapping():
            return dict(value)
        case Sequence():
            return [*map(decode, value)]
        case pb.Evidence():
            return decode(value.paths)
        case pb.Path():
            facts, labelled = tuple(decode(value.facts)), tuple(decode(value.labelled))
            record = value.support, value.cases, value.sampled
            kind = value.kind or PATH
            return Evidence(facts, *record, labelled, kind, value.weak, value.comparison)
        case pb.QueryResult() if value.HasField("error"):
            return types.Answer([], error_for_status(value.error.status, value.error.message))
        case pb.QueryResult():
            return types.Answer(decode(value.predictions))
    record = _RECORDS[type(value)]
    return record(*(_decode_field(value, name) for name in record.__match_args__))


def encode_names(**names: str | None) -> dict[str, str]:
    """Refuses what protobuf cannot carry."""
    for role, name in names.items():
        if not isinstance(name, str | None):
            raise InputError(f"the {role} must be a name (text, not empty), not {name!r}")
        if name and not name.isascii() and _SURROGATE.search(name):
            raise InputError(f"the {role} is not valid Unicode: {name!r:.120}")
    return {role: name for role, name in names.items() if name}


def encode_options(options: PredictOptions, *, nested: bool = True) -> dict[str, Any]:
    """A request's fields. Those that take few options have them beside `k`, not `nested`."""
    chosen = {name: v for name, v in asdict(options).items() if v != getattr(_DEFAULTS, name)}
    if options.given:
        chosen["given"] = encode_facts(options.given)
    k = min(chosen.pop("k", 0), _MAX_UINT32)
    return {"k": k, "options": chosen or None} if nested else {"k": k, **chosen}


def encode_facts(facts: Iterable[Sequence[str]]) -> list[pb.Triple]:
    return [pb.Triple(**encode_names(**Fact(*fact)._asdict())) for fact in facts]


def decode_facts(triples: Iterable[pb.Triple]) -> Iterator[Fact]:
    """Lazily, so that the thread which uses them does the work."""
    return (Fact(own.head, own.relation, own.tail) for own in triples)


def given_in(request: Any) -> Sequence[pb.Triple]:
    return getattr(getattr(request, "options", request), "given", ())


def decode_options(request: Any) -> PredictOptions:
    """Without the given facts."""
    if not request.HasField("options"):
        return PredictOptions(k=request.k)
    fields = (field for field in request.options.ListFields() if field[0].name != "given")
    chosen: dict[str, Any] = {own.name: tuple(v) if own.is_repeated else v for own, v in fields}
    return PredictOptions(k=request.k, **chosen)


def add_predictions(message: Any, ranking: Ranking, entities: Names) -> None:
    """Straight from ids, since a reply may hold very many."""
    add = message.predictions.add
    for at, score, probability, known, evidence in zip(*ranking, strict=True):
        name, label = entities.names[at], entities.label(at)
        prediction = add(entity=name, score=score, probability=probability, label=label)
        if known:
            prediction.known = True
        if evidence is not None:
            prediction.evidence.CopyFrom(_encode_evidence(evidence))


def _encode_evidence(evidence: Sequence[Evidence]) -> pb.Evidence:
    paths = [encode(path) | {"confidence": path.confidence} for path in evidence]
    return pb.Evidence(paths=paths, text=in_words(evidence))


def _decode_field(message: Any, name: str) -> Any:
    is_unset = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
    return None if is_unset else decode(getattr(message, name))
