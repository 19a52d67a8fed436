"""What other systems lack, in processes that pretend to run there."""

import subprocess
import sys

import linkwell
from servers import PATIENCE
from support import WEAK_MODEL

# Only linkwell is deceived. Its libraries are built for this system, and must go on knowing it.
ON_MACOS = f"""
import sys

class NoFaiss:
    def find_spec(self, name, *_):
        if name == "faiss":
            raise SystemExit("FAISS was imported")

sys.meta_path.insert(0, NoFaiss())
import linkwell, linkwell_core.bundle.storage
real, sys.platform = sys.platform, "darwin"
from linkwell_serving.backends import runtime
sys.platform = real

from linkwell.cli.main import run
from linkwell_export.approximate import gate
gate.INDEXED_FROM = 1  # as for a large graph, which elsewhere gets an inverted file
linkwell.train(sys.argv[1], "run", config={WEAK_MODEL}, rerank=False, device="cpu")
linkwell.export("run", "bundle")
for exact in (False, True):
    assert len(linkwell.load("bundle", exact=exact).predict_tail("Lyon", "currency")) == 10
sys.exit(run(["doctor", "--device", "cpu"]))
"""
ON_WINDOWS = """
import os, signal, socket, sys, types
import linkwell, linkwell_serving.predictor, aiohttp.web, grpc, loky, threadpoolctl
cores = loky.cpu_count()
loky.cpu_count = lambda: cores
threadpoolctl.sys = types.SimpleNamespace(**vars(sys))
sys.platform = "win32"
sys.modules.update(uvloop=None, fcntl=None, resource=None)
del socket.SO_REUSEPORT, signal.SIGKILL, signal.SIGHUP, os.fork
linkwell.serve(sys.argv[1], port=0, http_port=0, health_port=0, on_ready=print)
try:
    linkwell.serve(sys.argv[1], port=0, workers=2)
except linkwell.InputError as error:
    print(error)
"""


def test_on_macos_nothing_imports_faiss(cities, tmp_path):
    command = [sys.executable, "-c", ON_MACOS, cities]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_one_worker_serves_without_what_windows_lacks(world):
    command = [sys.executable, "-u", "-c", ON_WINDOWS, world.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with linkwell.connect(server.stdout.readline().strip()) as client:
                assert client.predict_tail("e1", "r") == world.expected(linkwell.Query("e1", "r"))
        finally:
            server.terminate()
        assert "leave out --workers" in server.communicate(timeout=PATIENCE)[0]
