"""Runs the Dockerfile's cpu target with no container engine, and asks its server.

A clean folder stands for the root of each stage, and this machine's Python for the base image.
The entry point runs as the image's user, or as ourselves if we are not root, and can write nowhere.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

REPOSITORY = Path(__file__).resolve().parents[1]
IMAGE_PATHS = re.compile(r"(?<![\w.])(?=/(?:src|opt/linkwell|models)\b)")
NOBODY = 65534 if os.geteuid() == 0 else None
ASK = """
import sys, linkwell
client = linkwell.connect(sys.argv[1], token=sys.argv[2])
[best] = client.predict_tail("Kyoto", "country", k=1, explain=True)
assert best.entity == "Japan", best
print("The image's server answers:", best)
"""


def stages() -> dict[str, list[list[str]]]:
    """Each stage's instructions, after those of the stage that it builds on."""
    found, current = {}, []
    for line in (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line.startswith("FROM "):
            _, parent, _, name = line.split()
            current = found[name] = list(found.get(parent, []))
        elif line and not line.startswith("#"):
            current.append(line.split(maxsplit=1))
    return found


def open_python() -> str:
    """One that another user may run; ours may lie in root's home."""
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        command = ["sh", "-c", '"$0" -c "import ensurepip, tomllib"', python]
        if not subprocess.run(command, user=NOBODY, cwd="/", capture_output=True).returncode:
            return python
    sys.exit("no Python 3.11 with venv is open to other users; on Debian: apt install python3-venv")


class Image:
    def __init__(self, root: Path) -> None:
        self.root, self.settings = root, {}
        (root / "bin").mkdir()
        (root / "bin/python").symlink_to(open_python())
        outside = ("LINKWELL_", "NUMBA_", "XDG_", "PYTHON", "VIRTUAL_ENV")
        self.env = {name: v for name, v in os.environ.items() if not name.startswith(outside)}
        self.env |= {"PATH": f"{root}/bin:{os.defpath}", "PIP_QUIET": "1"}

    def build(self, instructions: list[list[str]]) -> None:
        for keyword, text in instructions:
            text = IMAGE_PATHS.sub(str(self.root), text)
            match keyword:
                case "WORKDIR":
                    self.folder = Path(text)
                    self.folder.mkdir(parents=True)
                case "COPY":
                    self.copy(*(word for word in text.split() if not word.startswith("--from=")))
                case "RUN":
                    subprocess.run(text, shell=True, check=True, cwd=self.folder, env=self.env)
                case "ARG" | "ENV":
                    pairs = shlex.split(Template(text).substitute(self.env))
                    self.env |= dict(pair.split("=", 1) for pair in pairs)
                case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                    self.settings[keyword] = json.loads(text[text.index("[") :])
                case "USER":
                    self.settings[keyword] = int(text.split(":")[0])
                case _:
                    assert keyword == "EXPOSE", f"{keyword} is not run by this check"

    def copy(self, *names: str) -> None:
        for source in (REPOSITORY / name for name in names[:-1]):
            if source.is_dir():
                ignored = shutil.ignore_patterns("__pycache__")
                shutil.copytree(source, self.folder / names[-1], ignore=ignored)
            else:
                shutil.copy(source, self.folder / names[-1])

    def start(self, command: list[str], **env: str) -> subprocess.Popen:
        assert self.settings["USER"] != 0
        user = self.settings["USER"] if NOBODY else None
        return subprocess.Popen(
            command,
            user=user,
            group=user,
            extra_groups=[] if NOBODY else None,
            cwd=self.folder,
            env=self.env | {"HOME": "/"} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command: list[str], **env: str) -> int:
        with self.start(command, **env) as process:
            print(process.stdout.read(), end="")
        return process.returncode


def check(image: Image) -> None:
    serve, health = (
        image.settings["ENTRYPOINT"] + image.settings["CMD"],
        image.settings["HEALTHCHECK"],
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        ports = {"LINKWELL_PORT": "0", "LINKWELL_HEALTH_PORT": str(probe.getsockname()[1])}
    assert not list(image.folder.glob("venv/lib/*/site-packages/torch"))
    assert image.run(serve, **ports) == 2, "it must not answer everyone unless told to"
    assert image.run(health, **ports) == 1
    token, tokens = secrets.token_hex(16), image.root / "tokens"
    tokens.write_text(token)
    # An image's layers keep no fractions of a second, and its root is mounted read-only.
    subprocess.run(["find", image.folder, "-name", "*.py", "-exec", "touch", "{}", "+"], check=True)
    subprocess.run(["chmod", "-R", "a-w", image.root], check=True)
    with image.start(serve, **ports, LINKWELL_TOKEN_FILE=str(tokens)) as server:
        try:
            log = ""
            while not (line := server.stdout.readline()).startswith("Listening on "):
                assert line, f"the server did not start:\n{log}"
                log += line
            port = line.split(":")[-1].strip()
            assert image.run(health, **ports) == 0
            assert image.run(["python", "-c", ASK, f"127.0.0.1:{port}", token]) == 0
        finally:
            server.terminate()
        log += server.stdout.read()
    assert server.returncode == 0
    assert "Serving " in log and "compiling" not in log.lower(), log


def main() -> None:
    """The argument is the demo's bundle."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        image, instructions = Image(Path(folder)), stages()
        image.build(instructions["wheel"])
        [wheel] = Path(folder, "src/dist").iterdir()
        assert wheel.name.endswith("-py3-none-any.whl"), wheel.name
        image.build(instructions["cpu"])
        shutil.copytree(sys.argv[1], Path(folder, "models/v1"))
        check(image)


if __name__ == "__main__":
    main()
