"""Packs a bundle as a TorchServe model archive."""

import json
import re
import zipfile
from pathlib import Path

from linkwell_core.bundle.storage import FILES

SUFFIX = ".mar"
# TorchServe calls the one class that the handler's own module defines.
_HANDLER = """from linkwell_serving import torchserve


class Handler(torchserve.Handler):
    pass
"""
# Each worker would otherwise take all the cores, and TorchServe would start one for each core.
_CONFIG = "minWorkers: 1\nmaxWorkers: 1\nbatchSize: 64\nmaxBatchDelay: 2\n"


def write_archive(bundle: Path, model_version: str, name: str, path: Path) -> None:
    model = {
        "modelName": re.sub(r"[^A-Za-z0-9_.-]", "_", name).lstrip("_.-") or "linkwell",
        "modelVersion": model_version,
        "handler": "handler.py",
        "configFile": "config.yaml",
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("MAR-INF/MANIFEST.json", json.dumps({"runtime": "python", "model": model}))
        archive.writestr(model["handler"], _HANDLER)
        archive.writestr(model["configFile"], _CONFIG)
        for file in FILES:
            if (bundle / file).exists():
                archive.write(bundle / file, file)
