import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import linkwell
import linkwell_training
from linkwell.demo.geography import geography

USING_IT = """
import gc; gc.disable()  # PyTorch loads sooner without it
import json, sys, linkwell, pytest, trainings
data, out = sys.argv[1:]
quick = {"epochs": 10, "learning_rate": 0.03, "rerank": False}
trained = linkwell.train(data, f"{out}/run", model="toy", config=quick)
patch = pytest.MonkeyPatch()
trainings.run_trials_here(patch)
trainings.end_after(patch, 6, lambda t: t if t.settings.model == "toy" else
    trainings.replace(t, settings=t.settings.updated({"learning_rate": 1e-9}), max_seconds=0.01))
found = linkwell.search(data, f"{out}/search", config=quick)
linkwell.export(f"{out}/search", f"{out}/bundle")
toys = sorted((t.number, t.settings.toy.width, t.settings.toy.spread)
    for t in found.trials if t.settings.model == "toy")
print(json.dumps([trained.evaluations["test"].as_served.mrr, toys]))
"""


def test_a_new_family_is_one_file_and_a_line_in_a_list(cities, tmp_path):
    """In a copy of the package, it trains, wins a search among all the families, and exports."""
    source = Path(linkwell_training.__file__).parent
    models = shutil.copytree(source, tmp_path / "copy" / source.name) / "models"
    shutil.copy(Path(__file__).with_name("toy.py"), models)
    listed = (models / "families.py").read_text().replace("import acre,", "import toy, acre,")
    (models / "families.py").write_text(listed.replace("FAMILY,\n)", "FAMILY,\n    toy.FAMILY,\n)"))

    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "copy"), *sys.path])}
    command = [sys.executable, "-c", USING_IT, cities, tmp_path]
    mrr, (default, *tuned) = json.loads(subprocess.check_output(command, env=env))
    assert mrr > 0.3  # chance is 0.04
    assert default == [4, len({name for fact in geography() for name in fact[::2]}) // 4, 0.1]
    assert [0.2 <= spread <= 0.3 for _, _, spread in tuned] == [True, True]
    assert linkwell.load(tmp_path / "bundle").model_info().model.startswith("toy")
