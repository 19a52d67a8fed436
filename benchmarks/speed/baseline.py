"""What users write today: a run's weights in eager PyTorch, behind a thread-pool gRPC server.

python -m benchmarks.speed.baseline RUN DEVICE [TORCH_THREADS]
"""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import torch

from benchmarks.workload import K
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated import link_prediction_pb2_grpc as pb_grpc
from linkwell_training.models.acre import ParallelConvolutions
from linkwell_training.runs.storage import FINAL, VALIDATED, Run

BATCH_SIZE = 256
MAX_SECONDS = 10  # of a loop; its rate is that of the queries that it got through


class PlainParallel(torch.nn.Module):
    """The parallel convolutions as the paper describes them, without linkwell's optimisation."""

    def __init__(self, trained: ParallelConvolutions) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        maps = [layer(image).flatten(2) for layer in self.trained.layers]
        if self.trained.residual:
            maps.insert(0, image.flatten(2).expand_as(maps[0]))
        return self.trained.join(torch.cat(maps, dim=2)) if self.trained.join else sum(maps)


class Baseline:
    """Gives the answers that linkwell gives: no known facts, and not the query's own entity."""

    def __init__(
        self, path: Path, device: str | torch.device = "cpu", optimised: bool = False
    ) -> None:
        run = Run.open(path)
        self.model = run.load_model(FINAL if run.has(FINAL) else VALIDATED).to(device)
        self.device = device
        network = self.model.network
        if not optimised and isinstance(network.convolutions, ParallelConvolutions):
            network.convolutions = PlainParallel(network.convolutions)
        self.vocabulary = run.dataset.vocabulary
        known, self.loops = defaultdict(list), set()
        for head, relation, tail in run.dataset.joined(*run.dataset.known_splits).tolist():
            reciprocal = relation + len(self.vocabulary.relations)
            known[head, relation].append(tail)
            known[tail, reciprocal].append(head)
            if head == tail:
                self.loops |= {relation, reciprocal}
        self.known = {
            query: torch.tensor(answers, device=device) for query, answers in known.items()
        }

    @torch.inference_mode()
    def scores(self, queries: list[tuple]) -> torch.Tensor:
        """Scores [B, E] for (head, relation, tail) with one side None; -inf where excluded."""
        entities, relations = self.vocabulary.entities.ids, self.vocabulary.relations.ids
        pairs = [
            (entities[head or tail], relations[relation] + (0 if head else len(relations)))
            for head, relation, tail in queries
        ]
        scores = self.model(*torch.tensor(pairs, device=self.device).T)
        for row, pair in zip(scores, pairs, strict=True):
            if pair in self.known:
                row[self.known[pair]] = -torch.inf
            if pair[1] not in self.loops:
                row[pair[0]] = -torch.inf
        return scores

    def predict(self, queries: list[tuple], k: int) -> list[list[tuple[str, float]]]:
        names, best = self.vocabulary.entities.names, self.scores(queries).topk(k)
        return [
            [(names[at], score) for at, score in zip(ids, scores, strict=True)]
            for ids, scores in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]


def eager(baseline: Baseline, queries: list[tuple]) -> int:
    deadline = time.monotonic() + MAX_SECONDS
    for start in range(0, len(queries), BATCH_SIZE):
        if time.monotonic() > deadline:
            return start
        baseline.predict(queries[start : start + BATCH_SIZE], K)
    return len(queries)


class Service(pb_grpc.LinkPredictionServiceServicer):
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline

    def PredictTail(self, request, context):
        [best] = self.baseline.predict([(request.head, request.relation, None)], request.k)
        return pb.PredictTailResponse(predictions=[{"entity": e, "score": s} for e, s in best])


def main(run: str, device: str, torch_threads: str | None = None) -> None:
    if torch_threads:
        torch.set_num_threads(int(torch_threads))
    server = grpc.server(ThreadPoolExecutor())
    pb_grpc.add_LinkPredictionServiceServicer_to_server(
        Service(Baseline(Path(run), device)), server
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"Listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
