from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PredictOptions(_message.Message):
    __slots__ = ("include_known", "explain", "types", "candidates", "seen")
    INCLUDE_KNOWN_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    include_known: bool
    explain: bool
    types: _containers.RepeatedScalarFieldContainer[str]
    candidates: _containers.RepeatedScalarFieldContainer[str]
    seen: bool
    def __init__(self, include_known: _Optional[bool] = ..., explain: _Optional[bool] = ..., types: _Optional[_Iterable[str]] = ..., candidates: _Optional[_Iterable[str]] = ..., seen: _Optional[bool] = ...) -> None: ...

class Path(_message.Message):
    __slots__ = ("facts", "confidence", "support", "cases", "sampled", "labelled", "kind", "weak")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    LABELLED_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    WEAK_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Triple]
    confidence: float
    support: int
    cases: int
    sampled: bool
    labelled: _containers.RepeatedCompositeFieldContainer[Triple]
    kind: str
    weak: bool
    def __init__(self, facts: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., confidence: _Optional[float] = ..., support: _Optional[int] = ..., cases: _Optional[int] = ..., sampled: _Optional[bool] = ..., labelled: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., kind: _Optional[str] = ..., weak: _Optional[bool] = ...) -> None: ...

class Evidence(_message.Message):
    __slots__ = ("paths", "text")
    PATHS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedCompositeFieldContainer[Path]
    text: str
    def __init__(self, paths: _Optional[_Iterable[_Union[Path, _Mapping]]] = ..., text: _Optional[str] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("entity", "score", "probability", "known", "evidence", "label")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    entity: str
    score: float
    probability: float
    known: bool
    evidence: Evidence
    label: str
    def __init__(self, entity: _Optional[str] = ..., score: _Optional[float] = ..., probability: _Optional[float] = ..., known: _Optional[bool] = ..., evidence: _Optional[_Union[Evidence, _Mapping]] = ..., label: _Optional[str] = ...) -> None: ...

class PredictTailRequest(_message.Message):
    __slots__ = ("head", "relation", "k", "options")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    k: int
    options: PredictOptions
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ...) -> None: ...

class PredictTailResponse(_message.Message):
    __slots__ = ("predictions", "model_version")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    model_version: str
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class PredictHeadRequest(_message.Message):
    __slots__ = ("tail", "relation", "k", "options")
    TAIL_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    tail: str
    relation: str
    k: int
    options: PredictOptions
    def __init__(self, tail: _Optional[str] = ..., relation: _Optional[str] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ...) -> None: ...

class PredictHeadResponse(_message.Message):
    __slots__ = ("predictions", "model_version")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    model_version: str
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class PredictRelationRequest(_message.Message):
    __slots__ = ("head", "tail", "k", "include_known")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_KNOWN_FIELD_NUMBER: _ClassVar[int]
    head: str
    tail: str
    k: int
    include_known: bool
    def __init__(self, head: _Optional[str] = ..., tail: _Optional[str] = ..., k: _Optional[int] = ..., include_known: _Optional[bool] = ...) -> None: ...

class RelationPrediction(_message.Message):
    __slots__ = ("relation", "score", "known", "label")
    RELATION_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    relation: str
    score: float
    known: bool
    label: str
    def __init__(self, relation: _Optional[str] = ..., score: _Optional[float] = ..., known: _Optional[bool] = ..., label: _Optional[str] = ...) -> None: ...

class PredictRelationResponse(_message.Message):
    __slots__ = ("predictions", "model_version")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[RelationPrediction]
    model_version: str
    def __init__(self, predictions: _Optional[_Iterable[_Union[RelationPrediction, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("head", "relation", "tail")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    tail: str
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., tail: _Optional[str] = ...) -> None: ...

class PredictBatchRequest(_message.Message):
    __slots__ = ("queries", "k", "options")
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    queries: _containers.RepeatedCompositeFieldContainer[Query]
    k: int
    options: PredictOptions
    def __init__(self, queries: _Optional[_Iterable[_Union[Query, _Mapping]]] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ...) -> None: ...

class QueryError(_message.Message):
    __slots__ = ("status", "message")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    status: str
    message: str
    def __init__(self, status: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class QueryResult(_message.Message):
    __slots__ = ("predictions", "error")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    error: QueryError
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., error: _Optional[_Union[QueryError, _Mapping]] = ...) -> None: ...

class PredictBatchResponse(_message.Message):
    __slots__ = ("results", "model_version")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[QueryResult]
    model_version: str
    def __init__(self, results: _Optional[_Iterable[_Union[QueryResult, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class Triple(_message.Message):
    __slots__ = ("head", "relation", "tail")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    tail: str
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., tail: _Optional[str] = ...) -> None: ...

class ScoreTriplesRequest(_message.Message):
    __slots__ = ("triples",)
    TRIPLES_FIELD_NUMBER: _ClassVar[int]
    triples: _containers.RepeatedCompositeFieldContainer[Triple]
    def __init__(self, triples: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ...) -> None: ...

class TripleScore(_message.Message):
    __slots__ = ("score", "probability", "rank", "known")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    score: float
    probability: float
    rank: int
    known: bool
    def __init__(self, score: _Optional[float] = ..., probability: _Optional[float] = ..., rank: _Optional[int] = ..., known: _Optional[bool] = ...) -> None: ...

class ScoreTriplesResponse(_message.Message):
    __slots__ = ("scores", "model_version")
    SCORES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    scores: _containers.RepeatedCompositeFieldContainer[TripleScore]
    model_version: str
    def __init__(self, scores: _Optional[_Iterable[_Union[TripleScore, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("head", "relation", "tail", "max_paths")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    MAX_PATHS_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    tail: str
    max_paths: int
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., tail: _Optional[str] = ..., max_paths: _Optional[int] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("evidence", "triple", "model_version")
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    TRIPLE_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    evidence: Evidence
    triple: TripleScore
    model_version: str
    def __init__(self, evidence: _Optional[_Union[Evidence, _Mapping]] = ..., triple: _Optional[_Union[TripleScore, _Mapping]] = ..., model_version: _Optional[str] = ...) -> None: ...

class Entity(_message.Message):
    __slots__ = ("name", "label", "types", "fact_count", "similarity")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    FACT_COUNT_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    name: str
    label: str
    types: _containers.RepeatedScalarFieldContainer[str]
    fact_count: int
    similarity: float
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., types: _Optional[_Iterable[str]] = ..., fact_count: _Optional[int] = ..., similarity: _Optional[float] = ...) -> None: ...

class FindEntitiesRequest(_message.Message):
    __slots__ = ("text", "k", "types")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    text: str
    k: int
    types: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., k: _Optional[int] = ..., types: _Optional[_Iterable[str]] = ...) -> None: ...

class FindEntitiesResponse(_message.Message):
    __slots__ = ("entities", "model_version")
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    model_version: str
    def __init__(self, entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class SimilarEntitiesRequest(_message.Message):
    __slots__ = ("entity", "k", "types")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    entity: str
    k: int
    types: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, entity: _Optional[str] = ..., k: _Optional[int] = ..., types: _Optional[_Iterable[str]] = ...) -> None: ...

class SimilarEntitiesResponse(_message.Message):
    __slots__ = ("entities", "model_version")
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    model_version: str
    def __init__(self, entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class GetEntityRequest(_message.Message):
    __slots__ = ("entity",)
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: str
    def __init__(self, entity: _Optional[str] = ...) -> None: ...

class KnownAnswers(_message.Message):
    __slots__ = ("relation", "relation_label", "side", "total", "entities")
    RELATION_FIELD_NUMBER: _ClassVar[int]
    RELATION_LABEL_FIELD_NUMBER: _ClassVar[int]
    SIDE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    relation: str
    relation_label: str
    side: str
    total: int
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    def __init__(self, relation: _Optional[str] = ..., relation_label: _Optional[str] = ..., side: _Optional[str] = ..., total: _Optional[int] = ..., entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ...) -> None: ...

class GetEntityResponse(_message.Message):
    __slots__ = ("entity", "known", "model_version")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    known: _containers.RepeatedCompositeFieldContainer[KnownAnswers]
    model_version: str
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ..., known: _Optional[_Iterable[_Union[KnownAnswers, _Mapping]]] = ..., model_version: _Optional[str] = ...) -> None: ...

class GetModelInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_batch_size", "max_predictions", "max_explained_predictions", "max_k", "max_name_length", "max_request_bytes")
    MAX_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_EXPLAINED_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_K_FIELD_NUMBER: _ClassVar[int]
    MAX_NAME_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    max_batch_size: int
    max_predictions: int
    max_explained_predictions: int
    max_k: int
    max_name_length: int
    max_request_bytes: int
    def __init__(self, max_batch_size: _Optional[int] = ..., max_predictions: _Optional[int] = ..., max_explained_predictions: _Optional[int] = ..., max_k: _Optional[int] = ..., max_name_length: _Optional[int] = ..., max_request_bytes: _Optional[int] = ...) -> None: ...

class GetModelInfoResponse(_message.Message):
    __slots__ = ("model_version", "model", "device", "entity_count", "known_fact_count", "relations", "metrics", "limits", "reranks", "rule_count", "relation_labels", "types", "type_labels")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class RelationLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class TypeLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ENTITY_COUNT_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FACT_COUNT_FIELD_NUMBER: _ClassVar[int]
    RELATIONS_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    RERANKS_FIELD_NUMBER: _ClassVar[int]
    RULE_COUNT_FIELD_NUMBER: _ClassVar[int]
    RELATION_LABELS_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    TYPE_LABELS_FIELD_NUMBER: _ClassVar[int]
    model_version: str
    model: str
    device: str
    entity_count: int
    known_fact_count: int
    relations: _containers.RepeatedScalarFieldContainer[str]
    metrics: _containers.ScalarMap[str, float]
    limits: Limits
    reranks: bool
    rule_count: int
    relation_labels: _containers.ScalarMap[str, str]
    types: _containers.RepeatedScalarFieldContainer[str]
    type_labels: _containers.ScalarMap[str, str]
    def __init__(self, model_version: _Optional[str] = ..., model: _Optional[str] = ..., device: _Optional[str] = ..., entity_count: _Optional[int] = ..., known_fact_count: _Optional[int] = ..., relations: _Optional[_Iterable[str]] = ..., metrics: _Optional[_Mapping[str, float]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., reranks: _Optional[bool] = ..., rule_count: _Optional[int] = ..., relation_labels: _Optional[_Mapping[str, str]] = ..., types: _Optional[_Iterable[str]] = ..., type_labels: _Optional[_Mapping[str, str]] = ...) -> None: ...
