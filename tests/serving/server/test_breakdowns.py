"""A real server whose log cannot be written, or that loses a thread."""

import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

import linkwell
from linkwell_serving.generated import link_prediction_pb2 as pb
from servers import PATIENCE, eventually, free_port, health_at, http_get, serving
from support import LINKWELL, fixed_bundle

OLD, NEW = "old-0123456789abcdef", "new-0123456789abcdef"
FROM_PYTHON = """
import logging, sys, linkwell

class Failing(logging.Handler):
    def emit(self, record):
        raise OSError("no space left")

logging.getLogger("linkwell_serving").addHandler(Failing())
logging.getLogger("linkwell_serving").setLevel(logging.INFO)
linkwell.serve(sys.argv[1], port=int(sys.argv[3]), token_file=sys.argv[5])
"""


def best(address, token):
    with linkwell.connect(address, token=token) as client:
        try:
            return client.predict_tail("a", "r", 1)[0].entity
        except linkwell.LinkwellError as error:
            return type(error).__name__


def publish(path, winner):
    fixed_bundle(path, {"a": 0, "b": 0, "c": 0, "d": 0} | {winner: 1}, "a r b")


@contextmanager
def unwritable(kind):
    if kind == "full disk":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    yield descriptor
    os.close(descriptor)


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(OLD)
    return tmp_path / "tokens"


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ([*LINKWELL, "serve"], "closed pipe"),
        ([*LINKWELL, "serve", "--log-format=json", "--workers=2"], "full disk"),
        ([sys.executable, "-c", FROM_PYTHON], "full disk"),
    ],
    ids=["text", "json and workers", "python"],
)
def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, tokens, command, kind):
    publish(tmp_path / "v1", "c")
    address = f"127.0.0.1:{(port := free_port())}"
    command = [*command, tmp_path, "--port", str(port), "--token-file", tokens]
    with unwritable(kind) as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as server:
        try:
            eventually(lambda: server.poll() is not None or best(address, OLD) == "c")
            assert server.poll() is None
            publish(tmp_path / "v2", "d")
            tokens.write_text(NEW)
            eventually(lambda: best(address, OLD) == "AuthenticationError")
            eventually(lambda: best(address, NEW) == "d")
        finally:
            server.terminate()
        assert server.wait(PATIENCE) == 0


@pytest.mark.parametrize("kind", ["closed pipe", "full disk"])
def test_notes_and_progress_that_cannot_be_written_stop_no_command(kind):
    program = """
from linkwell.cli import logs
from linkwell.cli import terminal
logs.show_logs()
with terminal.progress_display():
    terminal.remark("a note")
terminal.say("the result")
"""
    with unwritable(kind) as sink:
        done = subprocess.run(
            [sys.executable, "-c", program],
            stdout=subprocess.PIPE,
            stderr=sink,
            env=os.environ | {"TTY_COMPATIBLE": "1"},
        )
    assert (done.returncode, done.stdout) == (0, b"the result\n")


@pytest.mark.parametrize("thread", ["loader", "secrets", "singles", "parts", "calls", "grpcio"])
def test_a_server_that_loses_a_thread_exits(world, thread):
    with serving(world.path, "--grace", "0.2s", gates=[]) as server:
        (server.folder / f"end-{thread}").touch()
        calls = server.ask("e1"), server.ask("e1", k=500)
        check = server.channel.unary_unary("/grpc.health.v1.Health/Check").future(b"")
        assert server.process.wait(PATIENCE) == 1
        assert ("no longer being read" if thread == "secrets" else "has ended") in server.log
        del calls, check  # which would have been cancelled had nothing held them


@pytest.mark.parametrize("gate", ["end-secrets", "hold-secrets"])
def test_tokens_that_are_no_longer_read_are_not_accepted_and_health_says_so(world, tokens, gate):
    options = "--token-file", tokens, "--http-port", 0, "--health-port", 0
    with serving(world.path, *options, gates=["impatient-secrets", "hold-triples"]) as server:
        bearer = {"authorization": f"Bearer {OLD}"}
        triples = pb.ScoreTriplesRequest(triples=[{"head": "e0", "relation": "r", "tail": "e1"}])
        accepted = server.stub.ScoreTriples.future(triples, metadata=[*bearer.items()])
        try:  # that call keeps the server draining
            eventually(lambda: 'large"} 1' in http_get(f"{server.http}/metrics", **bearer)[1])
            (server.folder / gate).touch()
            eventually(lambda: health_at(server.health_address) == "NOT_SERVING")
            assert http_get(f"{server.http}/health")[0] == 503
            assert http_get(f"{server.http}/metrics", **bearer)[0] == 401
            assert best(server.address, OLD) == "UnavailableError"
        finally:
            (server.folder / "hold-triples").unlink()
        assert accepted.code().name == "OK"
        assert server.process.wait(PATIENCE) == 1


def test_a_token_is_revoked_while_a_bundle_is_loading(tmp_path, tokens):
    publish(tmp_path / "v1", "c")
    with serving(tmp_path, "--token-file", tokens, gates=["hold-loader"]) as server:
        eventually((server.folder / "reached-hold-loader").exists)
        tokens.write_text(NEW)
        eventually(lambda: best(server.address, OLD) == "AuthenticationError")
        assert best(server.address, NEW) == "c"


def test_a_draining_worker_no_longer_counts_as_ready(world, tmp_path):
    # Each worker stays in its drain for as long as the gate is there.
    (tmp_path / "sitecustomize.py").write_text(f"""
import grpc._server, os, time
stop = grpc._server._Server.stop
def slow_stop(*arguments):
    while os.path.exists({os.fspath(gate := tmp_path / "gate")!r}):
        time.sleep(0.01)
    return stop(*arguments)
grpc._server._Server.stop = slow_stop
""")
    path = os.pathsep.join([os.fspath(tmp_path), *sys.path])
    with serving(
        world.path, "--workers", 2, "--health-port", 0, env={"PYTHONPATH": path}
    ) as server:
        gate.touch()
        try:
            for worker in psutil.Process(server.process.pid).children():
                worker.terminate()
            eventually(lambda: health_at(server.health_address) == "NOT_SERVING")
        finally:
            gate.unlink()
