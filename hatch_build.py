"""Compiles the C++ part whenever a wheel is built, an editable one included."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = Path("core/linkwell_core/native")
# No fused multiply-add, so that every processor gives the same features.
_FLAGS = ("-std=c++17", "-O3", "-shared", "-fPIC", "-ffp-contract=off", "-fno-math-errno")


class CompileNative(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        if not shutil.which(compiler[0]):
            raise SystemExit(
                f"building linkwell needs a C++17 compiler, and {compiler[0]} was not found; "
                "install one (on Debian or Ubuntu: apt install g++), or name it in CXX"
            )
        folder = Path(self.root, _FOLDER)
        sources = sorted(folder.glob("*.cpp"))
        subprocess.run([*compiler, *_FLAGS, *sources, "-o", folder / "libnative.so"], check=True)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(f"{_FOLDER.as_posix()}/libnative.so")
