"""Packs a bundle as a TorchServe model archive."""

import json
import re
import zipfile
from pathlib import Path

from linkwell_core.bundle import FILES
from linkwell_core.files import new_file

SUFFIX = ".mar"
# TorchServe calls the one class that the handler's own module defines.
_HANDLER = """from linkwell_serving import torchserve


class Handler(torchserve.Handler):
    pass
"""
# Each worker would otherwise take all the cores, and TorchServe would start one for each core.
_CONFIG = "minWorkers: 1\nmaxWorkers: 1\nbatchSize: 64\nmaxBatchDelay: 2\n"


def write_archive(bundle: Path, model_version: str, path: Path) -> None:
    model = {
        "modelName": re.sub(r"[^A-Za-z0-9_.-]", "_", path.stem).lstrip("_.-") or "linkwell",
        "modelVersion": model_version,
        "handler": "handler.py",
        "configFile": "config.yaml",
    }
    with new_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("MAR-INF/MANIFEST.json", json.dumps({"runtime": "python", "model": model}))
        archive.writestr(model["handler"], _HANDLER)
        archive.writestr(model["configFile"], _CONFIG)
        for name in FILES:
            if (bundle / name).exists():
                archive.write(bundle / name, name)
