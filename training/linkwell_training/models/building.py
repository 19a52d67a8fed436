"""Builds a model and its training examples from settings."""

import torch

from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_training.data.batches import Examples, Queries
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.walks import Bias, Walker, Walks
from linkwell_training.models.joined import AnyModel, Member, by_member, joined
from linkwell_training.models.model import Model, Weights
from linkwell_training.runs.settings import Settings


def build_examples(dataset: Dataset, settings: Settings, splits: tuple[str, ...]) -> Examples:
    sizes = len(dataset.vocabulary.entities), len(dataset.vocabulary.relations)
    if settings.walk_length == 1:
        return Queries(dataset.graph(*splits), sizes[0], settings)
    walker = Walker(dataset.joined(*splits), *sizes, Bias(settings.own.depth_bias))
    return Walks(walker, settings.walk_length, settings.batch_size)


def build_model(settings: Settings, vocabulary: Vocabulary) -> Model:
    return settings.family.build(len(vocabulary.entities), 2 * len(vocabulary.relations), settings)


def new_model(settings: Settings, vocabulary: Vocabulary, examples: Examples) -> Model:
    """A model on the CPU as training starts it, which follows from the seed."""
    torch.manual_seed(settings.seed)
    model = build_model(settings, vocabulary)
    model.start_from_answer_rates(examples.answer_rates())
    return model


def model_from(weights: Weights, settings: Settings, vocabulary: Vocabulary) -> AnyModel:
    """A model on the CPU that holds `weights`, ready to score."""
    members = []
    for number, (own, say) in by_member(weights).items():
        with torch.device("meta"):
            model = build_model(settings.of_member(number), vocabulary)
        model.load_state_dict(own, assign=True)
        members.append(Member(number, model, say))
    return joined(members).eval()
