"""Builds each family's model and examples from settings, and moves weights in and out."""

import torch

from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_training.data.batches import Examples, Queries
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.walks import Bias, Walker, Walks
from linkwell_training.models.acre import AcrE
from linkwell_training.models.complex import ComplEx
from linkwell_training.models.interstellar import Interstellar
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings

Weights = dict[str, torch.Tensor]


def build_model(settings: Settings, vocabulary: Vocabulary) -> Model:
    sizes = len(vocabulary.entities), 2 * len(vocabulary.relations)
    match settings.family:
        case "complex":
            return ComplEx(*sizes, settings.complex)
        case "interstellar":
            return Interstellar(*sizes, settings.interstellar)
        case _:
            return AcrE(*sizes, settings.acre, settings.model == "acre-serial")


def build_examples(dataset: Dataset, settings: Settings, splits: tuple[str, ...]) -> Examples:
    sizes = len(dataset.vocabulary.entities), len(dataset.vocabulary.relations)
    if settings.walk_length == 1:
        return Queries(dataset.graph(*splits), sizes[0], settings)
    walker = Walker(dataset.joined(*splits), *sizes, Bias(settings.interstellar.depth_bias))
    return Walks(walker, settings.walk_length, settings.batch_size)


def new_model(settings: Settings, vocabulary: Vocabulary, examples: Examples) -> Model:
    """A model on the CPU as training starts it, which follows from the seed."""
    torch.manual_seed(settings.seed)
    model = build_model(settings, vocabulary)
    model.start_from_answer_rates(examples.answer_rates())
    return model


def model_from(weights: Weights, settings: Settings, vocabulary: Vocabulary) -> Model:
    """A model on the CPU that holds `weights`, ready to score."""
    with torch.device("meta"):
        model = build_model(settings, vocabulary)
    model.load_state_dict(weights, assign=True)
    return model.eval()


def copy_weights(model: Model) -> Weights:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
