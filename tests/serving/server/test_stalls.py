"""Connections that keep a real server waiting."""

import json
import resource
import socket
import ssl
import threading
from contextlib import ExitStack

import psutil
import pytest

import linkwell
from servers import PATIENCE, eventually, health_at, http_get, http_post, issue, serving

CONNECTIONS, CALLS = 512, 448
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post(method, fields, headers=""):
    body = json.dumps(fields)
    return (
        f"POST /v1/{method} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"{headers}Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


QUERY = post("PredictTail", {"head": "e1", "relation": "r"})
STALLS = {
    "silent": b"",
    "in the headers": QUERY[:30],
    "in the body": QUERY[:-5],
    "kept alive": HEALTH,
    "in a second request": HEALTH + QUERY[:30],
    "not reading": 1000 * b"GET /explorer.js HTTP/1.1\r\nHost: localhost\r\n\r\n",
}


@pytest.fixture
def connect():
    def connect(server, sent=b"", tls=None):
        connection = stack.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(PATIENCE)
        connection.connect(("127.0.0.1", port_of(server)))
        if tls:
            wrapped = tls.wrap_socket(connection, server_hostname="127.0.0.1")
            connection = stack.enter_context(wrapped)
        connection.sendall(sent)
        return connection

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    with ExitStack() as stack:
        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def port_of(server):
    return int(server.http.rpartition(":")[2])


def held_by(server):
    """The connections to its HTTP port that the server has open."""
    sockets, port = psutil.Process(server.process.pid).net_connections(), port_of(server)
    return sum(s.laddr.port == port and s.status != "LISTEN" for s in sockets)


def tls_options(folder):
    files = issue(folder)
    options = "--tls-cert", files["cert"], "--tls-key", files["key"]
    return options, ssl.create_default_context(cafile=files["ca"])


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_connection_that_stalls_at_any_stage_is_closed(world, tmp_path, connect, has_tls):
    options, tls = tls_options(tmp_path) if has_tls else ((), None)
    with serving(world.path, "--http-port", 0, *options, gates=["impatient-http"]) as server:
        connect(server, b"\x16\x03\x01" * has_tls)  # the start of a handshake
        for sent in STALLS.values():
            connect(server, sent, tls)
        assert http_get(f"{server.http}/health", tls)[0] == 200
        eventually(lambda: held_by(server) == 0)
        assert "Traceback" not in server.log


def test_a_call_that_the_server_keeps_waiting_is_not_closed(world, connect):
    with serving(world.path, "--http-port", 0, gates=["impatient-http"]) as server:
        with server.held():
            patient = connect(server, QUERY)
            server.await_depth("single", 1)
            assert connect(server).recv(1) == b""
        assert b" 200 " in patient.recv(100)


@pytest.mark.parametrize("has_tls", [False, True])
def test_more_connections_than_it_may_open_files_leave_it_answering(
    world, tmp_path, connect, has_tls
):
    options, tls = tls_options(tmp_path) if has_tls else ((), None)
    with serving(world.path, "--http-port", 0, "--health-port", 0, *options) as server:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
        for at in range(1100):
            connect(server, b"" if has_tls else [b"", QUERY[:-5], HEALTH][at % 3])
        assert http_get(f"{server.http}/health", tls)[0] == 200
        eventually(lambda: held_by(server) <= CONNECTIONS)
        assert health_at(server.health_address) == "SERVING"
        trusted = {"tls_ca": tmp_path / "ca.pem"} if has_tls else {}
        with linkwell.connect(server.address, **trusted) as client:
            assert len(client.predict_tail("e1", "r")) == 10


def test_calls_leave_places_for_health_and_are_not_displaced(world, connect):
    with serving(world.path, "--http-port", 0, gates=[]) as server:
        with server.held():
            calls = [connect(server, QUERY) for _ in range(CALLS)]
            server.await_depth("single", CALLS)
            assert http_post(f"{server.http}/v1/GetModelInfo", {})[0] == 429
            for _ in range(CONNECTIONS):
                connect(server)
            assert http_get(f"{server.http}/health")[0] == 200
        assert all(b" 200 " in call.recv(100) for call in calls)


def test_stalled_callers_do_not_delay_the_exit(world, connect):
    never = threading.Event()
    with serving(world.path, "--http-port", 0, "--grace", "1h") as server:
        method = server.channel.stream_unary("/linkwell.v1.LinkPredictionService/PredictTail")
        unsent = method.future(iter(never.wait, True))
        try:
            for sent in STALLS.values():
                connect(server, sent)
            assert http_get(f"{server.http}/health")[0] == 200
            assert server.ask("e1").code().name == "OK"
            server.process.terminate()
            assert server.process.wait(PATIENCE) == 0
            assert unsent.code().name != "OK"
        finally:
            never.set()


def test_a_token_revoked_while_the_body_was_on_its_way_is_refused(world, tmp_path, connect):
    (tokens := tmp_path / "tokens").write_text(token := "0123456789abcdef")
    request = post("GetModelInfo", {}, f"Authorization: Bearer {token}\r\n")
    with serving(world.path, "--http-port", 0, "--token-file", tokens) as server:
        slow, metrics = connect(server, request[:-1]), f"{server.http}/metrics"
        assert http_get(metrics, Authorization=f"Bearer {token}")[0] == 200
        tokens.write_text(token[::-1])
        eventually(lambda: http_get(metrics, Authorization=f"Bearer {token}")[0] == 401)
        slow.sendall(request[-1:])
        assert b" 401 " in slow.recv(100)
