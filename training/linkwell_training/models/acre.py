"""AcrE (Ren et al., 2020), in the form that produced the paper's figures.

An entity and a relation vector make one image, which dilated convolutions, in series or in
parallel, turn into a query vector. C is the number of channels, and P the image's 2D pixels.
"""

import copy
import math
from typing import Annotated, Any, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from linkwell_training.data.shape import Shape
from linkwell_training.models.family import Family, Ranges, around, tolerance_for
from linkwell_training.models.model import Model
from linkwell_training.runs.values import Changes, Share, Size, Table, about

_KERNEL = 3
_INITIAL_SCALE = 0.05
# Past this many values, computing a relation's share of the features beats storing it.
_MAX_FOLDED_RELATION_VALUES = 2**24
# On fewer validation facts, an early epoch often scores best by luck.
_NOISY_BELOW = 500
_Dilations = Annotated[tuple[Annotated[int, Meta(ge=1, le=100)], ...], Meta(min_length=1)]
_Join = Literal["concat", "add"]


class AcreSettings(Table, frozen=True):
    width: Annotated[Size, about("The size of an entity's vector.")] = 200
    channels: Annotated[Size, about("The output channels of each convolution.")] = 32
    dilations: Annotated[_Dilations, about("One 3 by 3 convolution for each.")] = (1, 2, 5)
    residual: Annotated[bool, about("Join the input to the convolutions' output.")] = True
    combine: Annotated[_Join, about("How acre-parallel joins its convolutions.")] = "concat"
    input_dropout: Annotated[Share, about("Dropout on the input image.")] = 0.2
    channel_dropout: Annotated[Share, about("Dropout of whole channels.")] = 0.1
    hidden_dropout: Annotated[Share, about("Dropout on the query vector.")] = 0.2


def _convolution(inputs: int, channels: int, dilation: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, channels, _KERNEL, padding=dilation, dilation=dilation, bias=False)


class SerialConvolutions(nn.Module):
    """Each convolution reads the last one's output; then the image is added to every channel.

    The first one's channels are mixtures of nine shifted copies of the image. So the second
    reads those copies, with the mixtures folded into its kernel: by default 9 inputs, not 32.
    """

    def __init__(self, settings: AcreSettings) -> None:
        super().__init__()
        self.residual = settings.residual
        self.dilations = settings.dilations
        self.layers = nn.ModuleList(
            _convolution(settings.channels if at else 1, settings.channels, dilation)
            for at, dilation in enumerate(settings.dilations)
        )

    def forward(self, image: Tensor) -> Tensor:
        """[B, 1, H, W] to [B, C, P]."""
        maps, dilations = image, self.dilations
        kernels: list[Tensor] = [layer.get_parameter("weight") for layer in self.layers]
        if len(kernels) > 1:
            maps = _shifted_copies(image, dilations[0]).unflatten(2, image.shape[2:])
            folded = torch.einsum("ocyx,ct->otyx", kernels[1], kernels[0].flatten(1))
            kernels, dilations = [folded, *kernels[2:]], dilations[1:]
        for kernel, dilation in zip(kernels, dilations, strict=True):
            maps = maps.contiguous(memory_format=torch.channels_last)
            maps = functional.conv2d(maps, kernel, padding=dilation, dilation=dilation)
        return (maps + image if self.residual else maps).flatten(2).contiguous()


class ParallelConvolutions(nn.Module):
    """Each convolution reads the image; one linear layer, shared by the channels, joins them.

    A channel is a mixture of nine shifted copies of the image, and the layer is linear. So it
    is applied to the copies, before they are mixed: by default 28 products in place of 128.
    """

    def __init__(self, settings: AcreSettings) -> None:
        super().__init__()
        self.residual = settings.residual
        self.dilations = settings.dilations
        self.layers = nn.ModuleList(
            _convolution(1, settings.channels, dilation) for dilation in settings.dilations
        )
        pixels, parts = 2 * settings.width, len(settings.dilations) + settings.residual
        self.join = nn.Linear(parts * pixels, pixels) if settings.combine == "concat" else None

    def forward(self, image: Tensor) -> Tensor:
        """[B, 1, H, W] to [B, C, P]."""
        copies = [_shifted_copies(image, dilation) for dilation in self.dilations]  # [B, 9, P]
        mixtures = [layer.get_parameter("weight").flatten(1) for layer in self.layers]  # [C, 9]
        # What every channel gets alike: the residual, and the layer's bias.
        common = image.flatten(2) if self.residual else torch.zeros_like(image.flatten(2))
        if self.join is not None:
            blocks = list(self.join.weight.split(self.join.out_features, dim=1))
            if self.residual:
                common = functional.linear(common, blocks.pop(0))
            common = common + self.join.bias
            copies = [functional.linear(*pair) for pair in zip(copies, blocks, strict=True)]
        mixture = torch.cat([torch.ones_like(mixtures[0][:, :1]), *mixtures], dim=1)
        return torch.bmm(mixture.expand(len(image), -1, -1), torch.cat([common, *copies], dim=1))


def _shifted_copies(image: Tensor, dilation: int) -> Tensor:
    """What each tap of a kernel sees: [B, 1, H, W] to [B, 9, P]."""
    height, width = image.shape[2:]
    padded = functional.pad(image, (dilation,) * 4)
    shifts = range(0, _KERNEL * dilation, dilation)
    copies = [padded[:, :, y : y + height, x : x + width] for y in shifts for x in shifts]
    return torch.cat(copies, dim=1).flatten(2)


class Network(nn.Module):
    """Joined entity and relation vectors [B, 2D] to query vectors [B, D]."""

    def __init__(self, settings: AcreSettings, is_serial: bool) -> None:
        super().__init__()
        pixels = 2 * settings.width
        # The image is as square as it can be: 20 by 20 for the paper's width.
        self.height = max(h for h in range(1, math.isqrt(pixels) + 1) if pixels % h == 0)
        self.input_norm = nn.BatchNorm2d(1)
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.convolutions = (SerialConvolutions if is_serial else ParallelConvolutions)(settings)
        self.channel_norm = nn.BatchNorm1d(settings.channels)
        self.channel_dropout = nn.Dropout1d(settings.channel_dropout)
        self.projection = nn.Linear(settings.channels * pixels, settings.width)
        self.hidden_dropout = nn.Dropout(settings.hidden_dropout)
        self.hidden_norm = nn.BatchNorm1d(settings.width)

    def features(self, pairs: Tensor) -> Tensor:
        """The input [B, C, P] of the first ReLU. Outside training it is affine in `pairs`."""
        image = self.input_dropout(self.input_norm(pairs.view(len(pairs), 1, self.height, -1)))
        features: Tensor = self.channel_norm(self.convolutions(image))
        return features

    def forward(self, pairs: Tensor) -> Tensor:
        features = self.channel_dropout(self.features(pairs).relu_()).flatten(1)  # [B, C * P]
        return torch.relu(self.hidden_norm(self.hidden_dropout(self.projection(features))))


class AcrE(Model):
    """One entity table serves input and output."""

    def __init__(self, entity_count: int, relation_count: int, settings: Any) -> None:
        super().__init__(
            torch.randn(entity_count, settings.acre.width) * _INITIAL_SCALE,
            torch.randn(relation_count, settings.acre.width) * _INITIAL_SCALE,
            has_bias=True,
        )
        self.network = Network(settings.acre, is_serial=settings.model == "acre-serial")

    def encode(self, vectors: Tensor, relations: Tensor) -> Tensor:
        relation = functional.embedding(relations, self.relations)
        queries: Tensor = self.network(torch.cat([vectors, relation], dim=1))
        return queries

    @property
    def values_per_query(self) -> int:
        return self.network.projection.in_features

    def exported_encoder(self) -> nn.Module:
        return FoldedEncoder(self).eval()


class FoldedEncoder(nn.Module):
    """The trained encoder as relu(W relu(A e + B[r]) + c), with a last column of ones."""

    @torch.no_grad()
    def __init__(self, model: AcrE) -> None:
        super().__init__()
        network = copy.deepcopy(model.network).double().eval()
        width = model.embedding_width
        # An affine map is fixed by its values at the origin and at the unit vectors.
        origin = network.features(torch.zeros(1, 2 * width).double()).flatten(1)
        slopes = network.features(torch.eye(2 * width).double()).flatten(1) - origin  # [2D, C * P]

        self.stores_relations = len(model.relations) * origin.numel() <= _MAX_FOLDED_RELATION_VALUES
        if self.stores_relations:
            self.slopes = _constant(slopes[:width])
            self.relations = _constant(model.relations.double() @ slopes[width:] + origin)
        else:
            self.slopes = _constant(torch.cat([slopes, origin]))
            self.relations = _constant(functional.pad(model.relations, (0, 1), value=1.0))

        norm = network.hidden_norm
        shift = norm(torch.zeros(1, width).double())
        scale = norm(torch.ones(1, width).double()) - shift
        # The extra output is relu(0 + 1), which picks up the table's bias column.
        self.weight = _constant(functional.pad(network.projection.weight.T * scale, (0, 1)))
        self.bias = _constant(
            functional.pad(network.projection.bias * scale + shift, (0, 1), value=1.0)[0]
        )

    def forward(self, rows: Tensor, relations: Tensor) -> Tensor:
        """Rows of the table [B, D + 1] and relation ids [B] to query vectors [B, D + 1]."""
        entity = rows[:, :-1]
        relation = functional.embedding(relations, self.relations)
        if self.stores_relations:
            features = torch.addmm(relation, entity, self.slopes)
        else:
            features = torch.cat([entity, relation], dim=1) @ self.slopes
        return torch.relu(torch.addmm(self.bias, torch.relu(features), self.weight))


def _constant(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.detach().float().contiguous(), requires_grad=False)


def _defaults(shape: Shape, chosen: Any) -> Changes:
    defaults: Changes = {"epochs": 300, "batch_size": shape.fitted_batch_size(256)}
    if shape.is_thin:  # an entity's few facts are soon learnt by heart, unless its vector decays
        defaults |= {"batch_size": 512, "learning_rate": 0.003, "embedding_rate": 4.0}
        defaults |= {"weight_decay": 0.5, "label_smoothing": 0.0, "acre": {"hidden_dropout": 0.3}}
    elif shape.is_dense:
        # Here the paper's loss sees enough positives to beat softmax, and the model overfits unless
        # held back. The parallel form learns sooner, and a longer schedule leaves it worse.
        defaults = {
            "epochs": 60 if chosen.model == "acre-parallel" else 200,
            "batch_size": shape.fitted_batch_size(128),
            "loss": "bce",
            "answer_weighting": 0.0,
            "weight_decay": 1.0,
            "acre": {"input_dropout": 0.3, "channel_dropout": 0.3, "hidden_dropout": 0.4},
        }
    elif shape.is_large and not shape.is_huge:  # with less holding back, later epochs add nothing
        defaults |= {"batch_size": 512, "weight_decay": 0.2, "label_smoothing": 0.3}
        defaults |= {"answer_weighting": 1.0, "acre": {"input_dropout": 0.3, "hidden_dropout": 0.4}}
    if shape.is_huge:
        defaults |= {"negatives": 1024, "embedding_rate": 15.0}
    elif shape.entities >= 20_000:  # scoring them all would be most of a step's work
        defaults["negatives"] = 4096
    if shape.validation_facts < _NOISY_BELOW:
        defaults["tolerance"] = tolerance_for(shape)
    return defaults


def _ranges(defaults: Any) -> Ranges:
    return around(defaults, "weight_decay", 4) | {
        "model": list(FAMILY.models),
        "acre.combine": ["concat", "add"],
        "acre.residual": [True, False],
        "acre.channels": [8, 16, 32],
        "acre.dilations": [(1, 2), (1, 2, 4), (1, 2, 5)],
        "acre.input_dropout": (0, 0.4),
        "acre.channel_dropout": (0, 0.5),
        "acre.hidden_dropout": (0, 0.5),
    }


FAMILY = Family(
    name="acre",
    models=("acre-parallel", "acre-serial"),
    label="AcrE",
    colour="#009e73",
    settings=AcreSettings,
    build=AcrE,
    defaults=_defaults,
    ranges=_ranges,
)
