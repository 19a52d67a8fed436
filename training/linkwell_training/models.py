"""The model families, as the rest of linkwell sees them."""

import torch

from linkwell_core.arrays import Floats, Ids
from linkwell_core.evaluation import Scorer
from linkwell_core.vocabulary import Vocabulary
from linkwell_training.acre import AcrE
from linkwell_training.settings import Settings

# A model scores (entities, relations, candidates) when called. Training also uses its
# `embedding_tables()` and `start_from_answer_rates()`; export uses its
# `serving_encoder()`, `table()` and `embedding_width`.
Model = AcrE
Weights = dict[str, torch.Tensor]


def build_model(settings: Settings, vocabulary: Vocabulary) -> Model:
    entity_count, relation_count = len(vocabulary.entities), 2 * len(vocabulary.relations)
    return AcrE(entity_count, relation_count, settings.acre, settings.model == "acre-serial")


def model_from(weights: Weights, settings: Settings, vocabulary: Vocabulary) -> Model:
    """A model on the CPU that holds `weights`, ready to score."""
    with torch.device("meta"):
        model = build_model(settings, vocabulary)
    model.load_state_dict(weights, assign=True)
    return model.eval()


def copy_weights(model: Model) -> Weights:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}


def scorer(model: Model) -> Scorer:
    """Scores in NumPy, with dropout off and batch norm frozen."""
    device = next(model.parameters()).device

    @torch.no_grad()
    def score(entities: Ids, relations: Ids) -> Floats:
        model.eval()
        ids = (torch.from_numpy(array).to(device) for array in (entities, relations))
        scores: Floats = model(*ids).cpu().numpy()
        return scores

    return score
