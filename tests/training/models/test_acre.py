import pytest
import torch
from torch.nn import functional

from linkwell_training.models import acre
from linkwell_training.models.acre import (
    AcrE,
    AcreSettings,
    ParallelConvolutions,
    SerialConvolutions,
)
from linkwell_training.runs.settings import Settings
from support import SMALL_MODEL
from trainings import learnt

SWITCHES = [
    {"residual": residual, "combine": combine, "dilations": dilations}
    for residual in (True, False)
    for combine in ("concat", "add")
    for dilations in ((1, 2, 5), (3,))
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def plain_parallel(module, image):
    """As the paper's program does it: convolve, then join each channel's maps."""
    maps = [layer(image).flatten(2) for layer in module.layers]
    if module.residual:
        maps.insert(0, image.flatten(2).expand_as(maps[0]))
    return sum(maps) if module.join is None else module.join(torch.cat(maps, dim=2))


def plain_serial(module, image):
    maps = image
    for layer, dilation in zip(module.layers, module.dilations, strict=True):
        maps = functional.conv2d(maps, layer.weight, padding="same", dilation=dilation)
    return (maps + module.residual * image).flatten(2)


@pytest.mark.parametrize("switches", SWITCHES, ids=str)
@pytest.mark.parametrize(
    ("form", "plain_form"),
    [(ParallelConvolutions, plain_parallel), (SerialConvolutions, plain_serial)],
)
def test_shifted_copies_equal_the_plain_form_in_values_and_gradients(form, plain_form, switches):
    module = form(AcreSettings(width=21, channels=5, **switches)).double()
    image = torch.randn(3, 1, 6, 7, dtype=torch.double, requires_grad=True)
    fast, plain = module(image), plain_form(module, image)
    torch.testing.assert_close(fast, plain)
    inputs, upstream = [image, *module.parameters()], torch.randn_like(fast)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, upstream) for y in (fast, plain)))


@pytest.mark.parametrize(
    ("model_name", "count"), [("acre-serial", 5_596_927), ("acre-parallel", 6_219_471)]
)
def test_the_default_model_has_the_size_of_the_published_one(model_name, count):
    model = AcrE(14_541, 2 * 237, Settings(model=model_name))
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize("switches", SWITCHES, ids=str)
@pytest.mark.parametrize("model_name", acre.FAMILY.models)
@pytest.mark.parametrize("room_for_relations", [0, 2**24])
def test_the_folded_encoder_gives_the_models_scores(
    switches, model_name, room_for_relations, monkeypatch
):
    monkeypatch.setattr(acre, "_MAX_FOLDED_RELATION_VALUES", room_for_relations)
    model = AcrE(30, 4, Settings(model_name, acre=AcreSettings(width=7, channels=3, **switches)))
    ids = torch.arange(30), torch.arange(30) % 4
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.5)
        model(*ids)  # moves batch norm's statistics off their start
        folded = model.exported_encoder()(model.table(), ids[1]) @ model.table().T
        torch.testing.assert_close(folded, model.eval()(*ids), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "loss", "negatives"),
    [
        ("acre-parallel", "softmax", 30),
        ("acre-parallel", "bce", 0),
        ("acre-serial", "softmax", 0),
        ("acre-serial", "bce", 30),
    ],
)
def test_each_form_and_loss_learns_the_graph(cities, model, loss, negatives):
    config = SMALL_MODEL | {"model": model, "loss": loss, "negatives": negatives}
    assert learnt(cities, config, 15)[1] > 0.3  # chance is 0.04
