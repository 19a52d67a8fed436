"""The handler of a TorchServe archive. Archives import `Handler` by this name."""

import json
import logging
import os
from typing import Any

from linkwell_core.errors import InputError, UnknownNameError
from linkwell_core.io.output.cells import json_evidence
from linkwell_core.ranking.options import LoadOptions, PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_core.ranking.rankings import Ranking
from linkwell_serving.predictor import Predictor
from linkwell_serving.server.limits import check_options, check_size
from linkwell_serving.types import Query

log = logging.getLogger(__name__)


class _Request(PredictOptions, frozen=True, kw_only=True):
    head: str | None = None
    relation: str = ""
    tail: str | None = None


class Handler:
    def initialize(self, context: Any) -> None:
        gpu = context.system_properties["gpu_id"]
        if gpu is not None:
            _keep_only_gpu(gpu)
        options = LoadOptions(device="cpu" if gpu is None else "auto")
        self._model = Predictor(context.system_properties["model_dir"], options)
        log.info("model version %s is on %s", self._model.bundle.model_version, self._model.device)

    def handle(self, items: list[dict[str, Any]], context: Any) -> list[dict[str, Any]]:
        """A reply for each item of TorchServe's batch. A bad item fails alone."""
        replies: dict[int, dict[str, Any]] = {}
        lookups = {}
        for at, item in enumerate(items):
            try:
                model, lookup = self._lookup(item.get("body") or item.get("data"))
                if model is self._model:
                    lookups[at] = lookup
                else:
                    replies[at] = _reply(model, *model.search([lookup]))
            except InputError as error:
                code = 404 if isinstance(error, UnknownNameError) else 400
                context.set_response_status(code, error.status, at)
                replies[at] = {"status": error.status, "error": str(error)}
        rankings = self._model.search(list(lookups.values()))
        replies.update(zip(lookups, (_reply(self._model, own) for own in rankings), strict=True))
        return [replies[at] for at in range(len(items))]

    def _lookup(self, body: Any) -> tuple[Predictor, Lookup]:
        try:
            fields = json.loads(body) if isinstance(body, bytes | bytearray) else body
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise InputError('send a JSON object such as {"head": "Lyon", "relation": "currency"}')
        request = _Request.of(**fields)
        check_options(request)
        query = Query(request.head, request.relation, request.tail)
        check_size(len(request.given))
        model = self._model.given(request.given)
        lookup = model.resolve(query, model.checked(request))
        check_size(1, lookup.options.k, lookup.options.explain)
        return model, lookup


def _reply(model: Predictor, ranking: Ranking) -> dict[str, Any]:
    predictions = [prediction._asdict() for prediction in model.named(ranking)]
    for prediction in predictions:
        if (evidence := prediction.pop("evidence")) is not None:
            prediction["evidence"] = json_evidence(evidence)
    return {"predictions": predictions, "model_version": model.bundle.model_version}


def _keep_only_gpu(gpu: int) -> None:
    """TorchServe counts among the visible GPUs. CUDA reads them once, when it first starts."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = str(gpu) if visible is None else visible.split(",")[gpu]
