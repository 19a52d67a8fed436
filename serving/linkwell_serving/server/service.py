"""The methods of the contract: from a request message to a response, whatever carries them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.message import DecodeError

from linkwell_core.errors import InputError, OverloadedError, ReadOnlyError, UnknownNameError
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH
from linkwell_core.ranking.options import DEFAULT_K, PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_serving import wire
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.predictor import Predictor
from linkwell_serving.review.rated import MAX_LISTED, RatedFact
from linkwell_serving.review.suggestions import Search
from linkwell_serving.review.suspects import Suspect, still_known
from linkwell_serving.server import limits
from linkwell_serving.server.limits import check_options, check_size
from linkwell_serving.server.replies import Replier
from linkwell_serving.server.scheduler import Part, Scheduler, Single, Steps
from linkwell_serving.types import Query

if TYPE_CHECKING:
    from linkwell_serving.live.follower import Follower

SINGLE_METHODS = ("PredictTail", "PredictHead")
WRITING_METHODS = ("AddFacts", "RetractFacts")
# The queries in one part of a larger call. More are hardly faster, and delay the other calls.
PART_SIZE = 64
# About as costly as a plain query: this many more predictions, or this many with evidence.
_PREDICTIONS_PER_QUERY, _EXPLAINED_PER_QUERY = 200, 2
_KNOWN_PER_QUERY = 2000  # or this many known answers to score
_MAX_WAITING_TO_SUGGEST = 16
_MAX_OF_EVERY_RELATION = 100  # known answers
_SEARCH_STEPS = 32  # for one call's suggestions, which is about a second
_LIMITS = pb.Limits(
    max_batch_size=limits.MAX_BATCH_SIZE,
    max_predictions=limits.MAX_PREDICTIONS,
    max_explained_predictions=limits.MAX_EXPLAINED_PREDICTIONS,
    max_k=limits.MAX_K,
    max_name_length=MAX_NAME_LENGTH,
    max_request_bytes=limits.MAX_REQUEST_BYTES,
    max_overlay_facts=limits.MAX_OVERLAY_FACTS,
)

Item = TypeVar("Item")


class Service:
    """Each call keeps the snapshot that it began with, so no reload or write splits a reply."""

    def __init__(
        self,
        loaded: Callable[[], Snapshot],
        follower: "Follower | None",
        scheduler: Scheduler,
        suspects: list[Suspect] | None = None,
    ) -> None:
        self._suspects = suspects
        self._loaded, self._follower, self._scheduler = loaded, follower, scheduler

    def answer(self, method: str, request: bytes) -> Steps:
        """From a serialised request to a serialised response."""
        try:
            message = wire.REQUESTS[method].FromString(request)
        except DecodeError:
            raise InputError(f"not a {method}Request in valid UTF-8") from None
        if method in WRITING_METHODS:
            return (yield from self._write(method, message))
        snapshot = self._follower.current if self._follower else self._loaded()
        if message.min_revision > snapshot.state.revision:
            if self._follower is None:
                raise InputError("this server has no journal, and so no revision to wait for")
            snapshot = yield self._follower.reach(message.min_revision)
        if given := wire.given_in(message):
            check_size(len(given))
            model = snapshot.model
            model = yield Part(lambda: model.given(wire.decode_facts(given)))
            snapshot = replace(snapshot, model=model)
        if method in SINGLE_METHODS:
            response = yield from self._predict(method, message, snapshot, bool(given))
        else:
            response = yield from getattr(self, method)(message, snapshot.model)
        if isinstance(response, bytes):
            return response
        response.model_version = snapshot.model.bundle.model_version
        response.revision = snapshot.state.revision
        return response.SerializeToString()

    def PredictRelation(self, request: pb.PredictRelationRequest, model: Predictor) -> Steps:
        check_options(PredictOptions(k=request.k))
        arguments, include_known = (request.head, request.tail, request.k), request.include_known
        found = yield Part(lambda: model.predict_relation(*arguments, include_known=include_known))
        return pb.PredictRelationResponse(predictions=wire.encode(found))

    def PredictBatch(self, request: pb.PredictBatchRequest, model: Predictor) -> Steps:
        checked = yield from _checked(wire.decode_options(request), model)
        options = checked.options
        check_size(len(request.queries), options.k, options.explain)
        response = pb.PredictBatchResponse()
        errors = 0

        def answer(part: Sequence[pb.Query]) -> None:
            nonlocal errors
            queries = [Query(query.head, query.relation, query.tail) for query in part]
            for outcome in model.rank_batch(queries, checked, errors):
                if isinstance(outcome, InputError):
                    errors += 1
                    response.results.add(error=wire.encode(outcome))
                else:
                    wire.add_predictions(response.results.add(), outcome, model.vocabulary.entities)

        size = max(1, PART_SIZE // _cost(options.k, options.explain))
        yield from _in_parts(answer, request.queries, size)
        return response

    def ScoreTriples(self, request: pb.ScoreTriplesRequest, model: Predictor) -> Steps:
        check_size(len(request.triples))
        response = pb.ScoreTriplesResponse()

        def answer(part: Sequence[pb.Triple]) -> None:
            for score in model.score_triples((t.head, t.relation, t.tail) for t in part):
                response.scores.add(**score._asdict())

        yield from _in_parts(answer, request.triples, PART_SIZE)
        return response

    def Explain(self, request: pb.ExplainRequest, model: Predictor) -> Steps:
        arguments = request.head, request.relation, request.tail, request.max_paths
        explanation = yield Part(lambda: model.explain(*arguments))
        return pb.ExplainResponse(**wire.encode(explanation))

    def FindEntities(self, request: pb.FindEntitiesRequest, model: Predictor) -> Steps:
        check_options(PredictOptions(k=request.k, types=tuple(request.types)))
        types = list(request.types) or None
        found = yield Part(lambda: model.find_entities(request.text, request.k, types=types))
        return pb.FindEntitiesResponse(entities=wire.encode(found))

    def SimilarEntities(self, request: pb.SimilarEntitiesRequest, model: Predictor) -> Steps:
        check_options(PredictOptions(k=request.k, types=tuple(request.types)))
        types = list(request.types) or None
        found = yield Part(lambda: model.similar_entities(request.entity, request.k, types=types))
        return pb.SimilarEntitiesResponse(entities=wire.encode(found))

    def GetEntity(self, request: pb.GetEntityRequest, model: Predictor) -> Steps:
        check_options(PredictOptions(k=request.k, types=tuple(request.types)))
        if not request.relation and request.k > _MAX_OF_EVERY_RELATION:
            raise InputError(f"for a k over {_MAX_OF_EVERY_RELATION}, name one relation")
        ask = partial(
            model.get_entity, relation=request.relation or None, types=[*request.types] or None
        )
        facts = yield Part(lambda: ask(request.entity, request.k))
        return pb.GetEntityResponse(**wire.encode(facts))

    def ListSuggestions(self, request: pb.ListSuggestionsRequest, model: Predictor) -> Steps:
        search = yield Part(lambda: Search.of(model), _SEARCH_STEPS)
        for _ in range(_SEARCH_STEPS):
            if search.share < 1:
                yield Part(lambda: search.step(model))
        searched = search.share  # before the list is read, which is then at least as far
        facts = yield Part(lambda: _listed(search.best(model), request.k, model))
        return pb.ListSuggestionsResponse(facts=facts, searched=searched)

    def ListSuspects(self, request: pb.ListSuspectsRequest, model: Predictor) -> Steps:
        known = still_known(self._suspects or [], model.knowledge)
        facts = yield Part(lambda: _listed(known, request.k, model))
        return pb.ListSuspectsResponse(facts=facts, has_audit=self._suspects is not None)

    def GetModelInfo(self, request: pb.GetModelInfoRequest, model: Predictor) -> Steps:
        yield from ()
        info, has_journal = vars(model.model_info()), self._follower is not None
        return pb.GetModelInfoResponse(**info, limits=_LIMITS, has_journal=has_journal)

    def _write(self, method: str, request: pb.AddFactsRequest | pb.RetractFactsRequest) -> Steps:
        if self._follower is None:
            raise ReadOnlyError("this server is read-only; start it with --journal")
        check_size(len(request.facts))
        if not request.facts:
            raise InputError("a write needs at least one fact")
        written = yield self._follower.write(wire.decode_facts(request.facts), method == "AddFacts")
        version = written.snapshot.model.bundle.model_version
        response = wire.RESPONSES[method](revision=written.revision, model_version=version)
        if written.new_entities:
            response.new_entities.extend(written.new_entities)
        return response.SerializeToString()

    def _predict(self, method: str, request: Any, snapshot: Snapshot, has_given: bool) -> Steps:
        ends = (getattr(request, role, None) for role in ("head", "tail"))
        query, model = Query(next(ends), request.relation, next(ends)), snapshot.model
        checked = yield from _checked(wire.decode_options(request), model)
        try:
            lookup = model.resolve(query, checked, suggest=False)
        except UnknownNameError:
            # This raises again, with near names. They take a scan, which a busy server spares.
            if self._scheduler.depths[1] < _MAX_WAITING_TO_SUGGEST:
                with suppress(OverloadedError):
                    yield Part(lambda: model.resolve(query, checked))
            raise
        is_cheap = not has_given and _is_cheap(lookup, model)
        is_plain = not (lookup.options.explain or lookup.options.include_known)
        if not is_cheap:
            check_size(1, lookup.options.k, lookup.options.explain)
        if is_plain and not (has_given or model.knowledge.is_new[lookup.entity]):
            reply = Replier(snapshot.lineage)
            if is_cheap:
                return (yield Single(reply, (snapshot, lookup)))
            return (yield Part(lambda: reply([(snapshot, lookup)])[0]))
        if is_cheap:
            ranking = yield Single(model.search, lookup)
        else:
            [ranking] = yield Part(lambda: model.search([lookup]))
        wire.add_predictions(
            response := wire.RESPONSES[method](), ranking, model.vocabulary.entities
        )
        return response


def _listed(facts: Iterable[RatedFact], k: int, model: Predictor) -> list[pb.RatedFact]:
    return [own.message(model.vocabulary) for own in islice(facts, min(k or DEFAULT_K, MAX_LISTED))]


def _in_parts(work: Callable[[Sequence[Item]], None], items: Sequence[Item], size: int) -> Steps:
    starts = range(0, len(items), size)
    for start in starts:
        yield Part(partial(work, items[start : start + size]), len(starts))


def _checked(options: PredictOptions, model: Predictor) -> Steps:
    check_options(options)
    if options.candidates or options.types:  # these take too long for the thread that reads calls
        return (yield Part(lambda: model.checked(options)))
    return model.checked(options)


def _cost(k: int, explain: bool) -> int:
    """In plain queries."""
    return 1 + k // (_EXPLAINED_PER_QUERY if explain else _PREDICTIONS_PER_QUERY)


def _is_cheap(lookup: Lookup, model: Predictor) -> bool:
    """Whether it can share a batch without holding up the rest."""
    if lookup.is_filtered or _cost(lookup.options.k, lookup.options.explain) > 1:
        return False
    if not lookup.options.include_known:
        return True
    return model.knowledge.answer_count(lookup.entity, lookup.relation) <= _KNOWN_PER_QUERY
