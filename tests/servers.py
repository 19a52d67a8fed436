"""Real server processes on loopback, and ways to watch them."""

import json
import multiprocessing
import os
import re
import socket
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import cached_property
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import grpc
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

import gated_server
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated.link_prediction_pb2_grpc import LinkPredictionServiceStub

PATIENCE = 60  # seconds; only a test that fails waits this long


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def issue(folder, *client_names):
    """A new authority, and a certificate that suits both a loopback server and a client."""
    folder.mkdir(exist_ok=True)
    authority, files = trustme.CA(), {n: folder / f"{n}.pem" for n in ("ca", "cert", "key")}
    certificate = authority.issue_cert("127.0.0.1", *client_names)
    authority.cert_pem.write_to_path(files["ca"])
    certificate.cert_chain_pems[0].write_to_path(files["cert"])
    certificate.private_key_pem.write_to_path(files["key"])
    return files


def open_channel(address):
    """With a connection of its own."""
    return grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


def health_at(address):
    with open_channel(address) as channel:
        call = health_pb2_grpc.HealthStub(channel).Check.future(health_pb2.HealthCheckRequest())
        if call.exception(PATIENCE):
            return call.code().name
        return health_pb2.HealthCheckResponse.ServingStatus.Name(call.result().status)


def http_get(url, context=None, **headers):
    direct = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    request = urllib.request.Request(url, headers=headers)
    try:
        with urllib.request.build_opener(*direct).open(request, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def http_post(url, body, **headers):
    """A dict goes as JSON, and bytes as they are."""
    is_json = isinstance(body, dict)
    kind = {"Content-Type": "application/json" if is_json else "application/octet-stream"}
    data = json.dumps(body).encode() if is_json else body
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, data, kind | headers), timeout=PATIENCE)
    except urllib.error.HTTPError as error:
        response = error
    return response.status, json.load(response)


class Forked:
    """The CLI in a process that is forked with its libraries loaded. It is used like a `Popen`."""

    def __init__(self, *arguments):
        forkserver.set_forkserver_preload(["preloaded"])
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            forkserver.ensure_running()
        context = multiprocessing.get_context("forkserver")
        self._process = process = context.Process(target=gated_server.main, args=arguments)
        process.start()
        self.pid, self.terminate, self.kill = process.pid, process.terminate, process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "the process did not end"
        return self.poll()


class Server:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    @cached_property
    def address(self):
        """Waits until the server is ready."""
        eventually(lambda: self.out.endswith("\n") or self.process.poll() is not None)
        assert self.out.startswith("Listening on "), self.log
        return self.out.split()[-1]

    @property
    def out(self):
        return (self.folder / "out").read_text()

    @cached_property
    def channel(self):
        return open_channel(self.address)

    @cached_property
    def stub(self):
        return LinkPredictionServiceStub(self.channel)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def health_address(self):
        return self._logged(r"Health checks are at ([\d.:]+)")

    @property
    def http(self):
        return self._logged(r"/metrics are at (https?://[\d.:]+)")

    def ask(self, head, relation="r", k=0, timeout=PATIENCE):
        request = pb.PredictTailRequest(head=head, relation=relation, k=k)
        return self.stub.PredictTail.future(request, timeout=timeout)

    def samples(self, name):
        """A metric's values, by the values of its labels."""
        families = text_string_to_metric_families(http_get(f"{self.http}/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return {
            " ".join(value for _, value in sorted(sample.labels.items())): sample.value
            for sample in samples
            if sample.name == f"linkwell_{name}"
        }

    def await_depth(self, kind, depth):
        eventually(lambda: self.samples("queue_depth")[kind] == depth)

    @property
    def batches(self):
        """Of a gated server: the entities of each batch that has begun."""
        return [line.split() for line in (self.folder / "batches").read_text().splitlines()]

    @contextmanager
    def held(self):
        """Keeps a gated server's compute thread inside a batch of one call, which it yields."""
        if "/metrics are at" in self.log:  # the gauges lag, and must not show an earlier test's
            eventually(lambda: not any(self.samples("queue_depth").values()))
        (self.folder / "batches").write_text("")
        (self.folder / "hold").touch()
        try:
            call = self.ask("e0")
            eventually(lambda: self.batches)
            yield call
        finally:
            (self.folder / "hold").unlink()

    def _logged(self, pattern):
        return eventually(lambda: re.search(pattern, self.log))[1]


@contextmanager
def starting(path, *options, gates=None, env=None):
    """With `gates`, the names of files to start with, the server has those of gated_server.py."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in ("out", "log", *(gates or ())):
            (folder / file).touch()
        arguments = ["serve", str(path), *map(str, options)]
        if "--port" not in arguments:
            arguments += ["--port", "0"]
        process = Forked(folder, arguments, {**os.environ, **(env or {})}, gates is not None)
        server = Server(process, folder)
        try:
            yield server
        finally:
            if "channel" in vars(server):
                server.channel.close()
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


@contextmanager
def serving(*arguments, **options):
    with starting(*arguments, **options) as server:
        assert server.address
        yield server


@contextmanager
def slow_link(address):
    """The address of a relay that passes the server's bytes on at about 3 MB a second."""

    def relay(source, sink, pause):
        with suppress(OSError):
            while data := source.recv(2**14):
                sink.sendall(data)
                time.sleep(pause)

    def serve():
        with listener.accept()[0] as near, socket.socket() as far:
            far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
            far.connect(("127.0.0.1", int(address.rpartition(":")[2])))
            threading.Thread(target=relay, args=(near, far, 0), daemon=True).start()
            relay(far, near, 0.005)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
