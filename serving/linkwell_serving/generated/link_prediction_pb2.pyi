from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PredictOptions(_message.Message):
    __slots__ = ("include_known", "explain", "types", "candidates", "seen", "given")
    INCLUDE_KNOWN_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    GIVEN_FIELD_NUMBER: _ClassVar[int]
    include_known: bool
    explain: bool
    types: _containers.RepeatedScalarFieldContainer[str]
    candidates: _containers.RepeatedScalarFieldContainer[str]
    seen: bool
    given: _containers.RepeatedCompositeFieldContainer[Triple]
    def __init__(self, include_known: _Optional[bool] = ..., explain: _Optional[bool] = ..., types: _Optional[_Iterable[str]] = ..., candidates: _Optional[_Iterable[str]] = ..., seen: _Optional[bool] = ..., given: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ...) -> None: ...

class Path(_message.Message):
    __slots__ = ("facts", "confidence", "support", "cases", "sampled", "labelled", "kind", "weak", "comparison")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    LABELLED_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    WEAK_FIELD_NUMBER: _ClassVar[int]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Triple]
    confidence: float
    support: int
    cases: int
    sampled: bool
    labelled: _containers.RepeatedCompositeFieldContainer[Triple]
    kind: str
    weak: bool
    comparison: str
    def __init__(self, facts: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., confidence: _Optional[float] = ..., support: _Optional[int] = ..., cases: _Optional[int] = ..., sampled: _Optional[bool] = ..., labelled: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., kind: _Optional[str] = ..., weak: _Optional[bool] = ..., comparison: _Optional[str] = ...) -> None: ...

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
    __slots__ = ("head", "relation", "k", "options", "min_revision")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    k: int
    options: PredictOptions
    min_revision: int
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ..., min_revision: _Optional[int] = ...) -> None: ...

class PredictTailResponse(_message.Message):
    __slots__ = ("predictions", "model_version", "revision")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    model_version: str
    revision: int
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class PredictHeadRequest(_message.Message):
    __slots__ = ("tail", "relation", "k", "options", "min_revision")
    TAIL_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    tail: str
    relation: str
    k: int
    options: PredictOptions
    min_revision: int
    def __init__(self, tail: _Optional[str] = ..., relation: _Optional[str] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ..., min_revision: _Optional[int] = ...) -> None: ...

class PredictHeadResponse(_message.Message):
    __slots__ = ("predictions", "model_version", "revision")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    model_version: str
    revision: int
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class PredictRelationRequest(_message.Message):
    __slots__ = ("head", "tail", "k", "include_known", "min_revision")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_KNOWN_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    head: str
    tail: str
    k: int
    include_known: bool
    min_revision: int
    def __init__(self, head: _Optional[str] = ..., tail: _Optional[str] = ..., k: _Optional[int] = ..., include_known: _Optional[bool] = ..., min_revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("predictions", "model_version", "revision")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[RelationPrediction]
    model_version: str
    revision: int
    def __init__(self, predictions: _Optional[_Iterable[_Union[RelationPrediction, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("queries", "k", "options", "min_revision")
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    queries: _containers.RepeatedCompositeFieldContainer[Query]
    k: int
    options: PredictOptions
    min_revision: int
    def __init__(self, queries: _Optional[_Iterable[_Union[Query, _Mapping]]] = ..., k: _Optional[int] = ..., options: _Optional[_Union[PredictOptions, _Mapping]] = ..., min_revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("results", "model_version", "revision")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[QueryResult]
    model_version: str
    revision: int
    def __init__(self, results: _Optional[_Iterable[_Union[QueryResult, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("triples", "given", "min_revision")
    TRIPLES_FIELD_NUMBER: _ClassVar[int]
    GIVEN_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    triples: _containers.RepeatedCompositeFieldContainer[Triple]
    given: _containers.RepeatedCompositeFieldContainer[Triple]
    min_revision: int
    def __init__(self, triples: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., given: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., min_revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("scores", "model_version", "revision")
    SCORES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    scores: _containers.RepeatedCompositeFieldContainer[TripleScore]
    model_version: str
    revision: int
    def __init__(self, scores: _Optional[_Iterable[_Union[TripleScore, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("head", "relation", "tail", "max_paths", "given", "min_revision")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    MAX_PATHS_FIELD_NUMBER: _ClassVar[int]
    GIVEN_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    head: str
    relation: str
    tail: str
    max_paths: int
    given: _containers.RepeatedCompositeFieldContainer[Triple]
    min_revision: int
    def __init__(self, head: _Optional[str] = ..., relation: _Optional[str] = ..., tail: _Optional[str] = ..., max_paths: _Optional[int] = ..., given: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ..., min_revision: _Optional[int] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("evidence", "triple", "model_version", "revision")
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    TRIPLE_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    evidence: Evidence
    triple: TripleScore
    model_version: str
    revision: int
    def __init__(self, evidence: _Optional[_Union[Evidence, _Mapping]] = ..., triple: _Optional[_Union[TripleScore, _Mapping]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("text", "k", "types", "min_revision")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    text: str
    k: int
    types: _containers.RepeatedScalarFieldContainer[str]
    min_revision: int
    def __init__(self, text: _Optional[str] = ..., k: _Optional[int] = ..., types: _Optional[_Iterable[str]] = ..., min_revision: _Optional[int] = ...) -> None: ...

class FindEntitiesResponse(_message.Message):
    __slots__ = ("entities", "model_version", "revision")
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    model_version: str
    revision: int
    def __init__(self, entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class SimilarEntitiesRequest(_message.Message):
    __slots__ = ("entity", "k", "types", "min_revision")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    entity: str
    k: int
    types: _containers.RepeatedScalarFieldContainer[str]
    min_revision: int
    def __init__(self, entity: _Optional[str] = ..., k: _Optional[int] = ..., types: _Optional[_Iterable[str]] = ..., min_revision: _Optional[int] = ...) -> None: ...

class SimilarEntitiesResponse(_message.Message):
    __slots__ = ("entities", "model_version", "revision")
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    model_version: str
    revision: int
    def __init__(self, entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class GetEntityRequest(_message.Message):
    __slots__ = ("entity", "k", "relation", "types", "min_revision")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    entity: str
    k: int
    relation: str
    types: _containers.RepeatedScalarFieldContainer[str]
    min_revision: int
    def __init__(self, entity: _Optional[str] = ..., k: _Optional[int] = ..., relation: _Optional[str] = ..., types: _Optional[_Iterable[str]] = ..., min_revision: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("entity", "known", "model_version", "revision")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    known: _containers.RepeatedCompositeFieldContainer[KnownAnswers]
    model_version: str
    revision: int
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ..., known: _Optional[_Iterable[_Union[KnownAnswers, _Mapping]]] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class RatedFact(_message.Message):
    __slots__ = ("fact", "labelled", "probability", "mirror", "reason", "expected", "expected_labelled")
    FACT_FIELD_NUMBER: _ClassVar[int]
    LABELLED_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    MIRROR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_LABELLED_FIELD_NUMBER: _ClassVar[int]
    fact: Triple
    labelled: Triple
    probability: float
    mirror: str
    reason: str
    expected: Triple
    expected_labelled: Triple
    def __init__(self, fact: _Optional[_Union[Triple, _Mapping]] = ..., labelled: _Optional[_Union[Triple, _Mapping]] = ..., probability: _Optional[float] = ..., mirror: _Optional[str] = ..., reason: _Optional[str] = ..., expected: _Optional[_Union[Triple, _Mapping]] = ..., expected_labelled: _Optional[_Union[Triple, _Mapping]] = ...) -> None: ...

class ListSuggestionsRequest(_message.Message):
    __slots__ = ("k", "min_revision")
    K_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    k: int
    min_revision: int
    def __init__(self, k: _Optional[int] = ..., min_revision: _Optional[int] = ...) -> None: ...

class ListSuggestionsResponse(_message.Message):
    __slots__ = ("facts", "searched", "model_version", "revision")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    SEARCHED_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[RatedFact]
    searched: float
    model_version: str
    revision: int
    def __init__(self, facts: _Optional[_Iterable[_Union[RatedFact, _Mapping]]] = ..., searched: _Optional[float] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class ListSuspectsRequest(_message.Message):
    __slots__ = ("k", "min_revision")
    K_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    k: int
    min_revision: int
    def __init__(self, k: _Optional[int] = ..., min_revision: _Optional[int] = ...) -> None: ...

class ListSuspectsResponse(_message.Message):
    __slots__ = ("facts", "has_audit", "model_version", "revision")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    HAS_AUDIT_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[RatedFact]
    has_audit: bool
    model_version: str
    revision: int
    def __init__(self, facts: _Optional[_Iterable[_Union[RatedFact, _Mapping]]] = ..., has_audit: _Optional[bool] = ..., model_version: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class GetModelInfoRequest(_message.Message):
    __slots__ = ("min_revision",)
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    min_revision: int
    def __init__(self, min_revision: _Optional[int] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_batch_size", "max_predictions", "max_explained_predictions", "max_k", "max_name_length", "max_request_bytes", "max_overlay_facts")
    MAX_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_EXPLAINED_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_K_FIELD_NUMBER: _ClassVar[int]
    MAX_NAME_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OVERLAY_FACTS_FIELD_NUMBER: _ClassVar[int]
    max_batch_size: int
    max_predictions: int
    max_explained_predictions: int
    max_k: int
    max_name_length: int
    max_request_bytes: int
    max_overlay_facts: int
    def __init__(self, max_batch_size: _Optional[int] = ..., max_predictions: _Optional[int] = ..., max_explained_predictions: _Optional[int] = ..., max_k: _Optional[int] = ..., max_name_length: _Optional[int] = ..., max_request_bytes: _Optional[int] = ..., max_overlay_facts: _Optional[int] = ...) -> None: ...

class GetModelInfoResponse(_message.Message):
    __slots__ = ("model_version", "model", "device", "entity_count", "known_fact_count", "relations", "metrics", "limits", "reranks", "rule_count", "relation_labels", "types", "type_labels", "has_journal", "revision")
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
    HAS_JOURNAL_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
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
    has_journal: bool
    revision: int
    def __init__(self, model_version: _Optional[str] = ..., model: _Optional[str] = ..., device: _Optional[str] = ..., entity_count: _Optional[int] = ..., known_fact_count: _Optional[int] = ..., relations: _Optional[_Iterable[str]] = ..., metrics: _Optional[_Mapping[str, float]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., reranks: _Optional[bool] = ..., rule_count: _Optional[int] = ..., relation_labels: _Optional[_Mapping[str, str]] = ..., types: _Optional[_Iterable[str]] = ..., type_labels: _Optional[_Mapping[str, str]] = ..., has_journal: _Optional[bool] = ..., revision: _Optional[int] = ...) -> None: ...

class AddFactsRequest(_message.Message):
    __slots__ = ("facts",)
    FACTS_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Triple]
    def __init__(self, facts: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ...) -> None: ...

class AddFactsResponse(_message.Message):
    __slots__ = ("revision", "new_entities", "model_version")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    NEW_ENTITIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    revision: int
    new_entities: _containers.RepeatedScalarFieldContainer[str]
    model_version: str
    def __init__(self, revision: _Optional[int] = ..., new_entities: _Optional[_Iterable[str]] = ..., model_version: _Optional[str] = ...) -> None: ...

class RetractFactsRequest(_message.Message):
    __slots__ = ("facts",)
    FACTS_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Triple]
    def __init__(self, facts: _Optional[_Iterable[_Union[Triple, _Mapping]]] = ...) -> None: ...

class RetractFactsResponse(_message.Message):
    __slots__ = ("revision", "model_version")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    revision: int
    model_version: str
    def __init__(self, revision: _Optional[int] = ..., model_version: _Optional[str] = ...) -> None: ...
