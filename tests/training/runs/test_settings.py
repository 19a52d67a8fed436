import numpy as np
import pytest
from msgspec import json

from linkwell_core.errors import InputError
from linkwell_training.models.families import FAMILIES
from linkwell_training.runs.settings import Settings, read_settings_file


def test_a_settings_file_sets_the_papers_switches(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text(
        '\ufeffloss = "bce"\ntime_limit = "2m"\n[acre]\nresidual = false\ndilations = [1, 3]\n',
        encoding="utf-8",
    )
    settings = Settings().updated(read_settings_file(path))
    assert (settings.loss, settings.time_limit) == ("bce", 120)
    assert (settings.acre.residual, settings.acre.dilations) == (False, (1, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learnin_rate = 1", "unknown setting learnin_rate; known are .*learning_rate"),
        ("[acre]\ndepth = 1", "unknown setting acre.depth"),
        ("acre = 1", "acre must be a table"),
        ("batch_size = 1", "batch_size must be a whole number from 2"),
        ("epochs = true", "epochs must be"),
        ("learning_rate = nan", "learning_rate must be"),
        ('loss = "hinge"', "loss must be one of bce, softmax, not 'hinge'"),
        ("[acre]\ninput_dropout = 1.0", "below 1"),
        ("[acre]\ndilations = []", "dilations must be a list"),
        ("weight_decay = inf", "weight_decay must be a number, at least 0, not inf"),
        ("complex.width = 3", "complex.width must be an even number from 2 to 10,000, not 3"),
        ("rerank = 1", "rerank must be true or false"),
        ('"seed.low" = 1', "unknown setting seed.low"),
        ("epochs = ", "Invalid value"),
    ],
)
def test_a_bad_settings_file_is_refused_with_its_name_and_the_cause(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"s.toml: .*{message}"):
        read_settings_file(tmp_path / "s.toml")


def test_a_sweep_may_give_numpy_floats():
    assert Settings().updated({"learning_rate": np.logspace(-2, 0, 3)[1]}).learning_rate == 0.1


def test_every_setting_has_a_description():
    tables = json.schema(Settings)["$defs"].values()
    settings = {name: own for table in tables for name, own in table["properties"].items()}
    bare = [name for name, own in settings.items() if "description" not in own]
    assert bare == [family.name for family in FAMILIES]  # which are tables of settings
