"""Carries trained weights over to a changed graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.vocabulary import UNKNOWN, Vocabulary
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.revision import Revision, new_ids
from linkwell_training.models.building import build_model
from linkwell_training.models.joined import AnyModel, members_of, stored_as
from linkwell_training.models.model import Model, Weights
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import RerankingResult
from linkwell_training.runs.settings import Settings
from linkwell_training.side.reading import Reader

_LOOKALIKES = 8
# Lookalikes are popular, and full copies of them would crowd the top of every answer.
_LIKENESS = 0.5
_MAX_LINKS = 64  # of one new entity, that are asked
_CHUNK = 256


@dataclass(frozen=True)
class WarmStart:
    """What an update takes over: weights, and perhaps the rules and networks that go with them."""

    weights: Weights  # of every model that is joined
    unseen: Ids  # the training facts that the weights have not learnt from
    new_rows: dict[str, Tensor]  # by the name of their table, in any of the models
    new_rate: float  # theirs, as a multiple of the others'
    reranking: tuple[Reranking, RerankingResult] | None
    reader: Reader | None = None  # of the text, if the old run has any


def carried_over(
    model: AnyModel, old: Vocabulary, revision: Revision, settings: Settings
) -> tuple[Weights, dict[str, Tensor]]:
    """And each table's new rows. A relation starts at random, and an entity from its neighbours.

    Nothing is read from the rows of an entity that is dropped, or is to be learnt again.
    """
    weights, new_rows = Weights(), Weights()
    for number, member, say in members_of(model):
        own, rows = _carried_over(member, old, revision, settings.of_member(number))
        weights |= stored_as(number, own, say)
        new_rows |= rows
    return weights, new_rows


@torch.no_grad()
def _carried_over(
    model: Model, old: Vocabulary, revision: Revision, settings: Settings
) -> tuple[Weights, dict[str, Tensor]]:
    dataset, vocabulary = revision.dataset, revision.dataset.vocabulary
    entities = new_ids(vocabulary.entities, old.entities)  # the old id of each
    entities[revision.relearnt] = UNKNOWN
    relations = new_ids(vocabulary.relations, old.relations)
    relations = np.append(
        relations, np.where(relations < 0, UNKNOWN, relations + len(old.relations))
    )
    torch.manual_seed(settings.seed)
    fresh, weights = build_model(settings, vocabulary).copy_weights(), model.copy_weights()
    kept = torch.from_numpy(entities[entities >= 0])
    stand_ins = _stand_ins(model, dataset, entities, relations, kept)
    new_rows = {}
    for name, ids in (("entities", entities), ("bias", entities), ("relations", relations)):
        if name in weights:
            rows, trained = fresh[name], weights[name]
            rows[torch.from_numpy(ids >= 0)] = trained[torch.from_numpy(ids[ids >= 0])]
            if name == "bias":
                rows.numpy()[ids < 0] = _biases_by_degree(rows.numpy(), ids < 0, dataset)
            elif name == "entities":
                usual = trained[kept].mean(dim=0)
                for entity, others in stand_ins.items():
                    rows[entity] = usual.lerp(trained[others].mean(dim=0), _LIKENESS)
            weights[name], new_rows[name] = rows, torch.from_numpy(np.flatnonzero(ids < 0))
    return weights, new_rows


def _biases_by_degree(biases: Floats, is_new: Mask, dataset: Dataset) -> Floats:
    """What old entities with as many facts have. An update is too short to move a bias far."""
    sizes = np.log(dataset.graph("train").degrees(len(biases)))
    inputs = np.column_stack([sizes, np.ones_like(sizes)])
    line = np.linalg.lstsq(inputs[~is_new], biases[~is_new])[0]
    return np.asarray(inputs[is_new] @ line, np.float32)


def _stand_ins(
    model: Model, dataset: Dataset, entities: Ids, relations: Ids, kept: Tensor
) -> dict[int, Tensor]:
    """For each new entity, the old ones that the model would put where its neighbours have it.

    One that is linked only by new relations gets those neighbours themselves.
    """
    links = with_reciprocals(dataset.train, len(dataset.vocabulary.relations))
    links = links[(entities[links[:, 0]] >= 0) & (entities[links[:, 2]] < 0)]
    links = np.random.default_rng(0).permutation(links)
    links = links[links[:, 2].argsort(kind="stable")]
    links = links[np.arange(len(links)) - links[:, 2].searchsorted(links[:, 2]) < _MAX_LINKS]
    newcomers, starts = np.unique(links[:, 2], return_index=True)
    neighbours = torch.from_numpy(entities[links[:, 0]]).tensor_split(starts[1:].tolist())
    stand_ins = dict(zip(newcomers.tolist(), neighbours, strict=False))

    links = links[relations[links[:, 1]] >= 0]
    asked, owners = np.unique(links[:, 2], return_inverse=True)
    encoder, table = model.exported_encoder(), model.table()
    wishes = torch.zeros(len(asked), table.shape[1])
    for at in range(0, len(links), _CHUNK):
        part = links[at : at + _CHUNK]
        queries = encoder(table[entities[part[:, 0]]], torch.from_numpy(relations[part[:, 1]]))
        wishes.index_add_(0, torch.from_numpy(owners[at : at + _CHUNK]), queries)
    table = table[kept]
    for at in range(0, len(asked), _CHUNK):
        best = (wishes[at : at + _CHUNK] @ table.T).topk(min(_LOOKALIKES, len(table))).indices
        stand_ins.update(zip(asked[at : at + _CHUNK].tolist(), kept[best], strict=True))
    return stand_ins
