"""How a real server starts and ends."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import grpc
import psutil
import pytest
import typer
from grpc_health.v1 import health_pb2, health_pb2_grpc

import linkwell
from commands import run_here
from linkwell.cli import main as cli
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated.link_prediction_pb2_grpc import LinkPredictionServiceStub
from servers import (
    PATIENCE,
    eventually,
    free_port,
    health_at,
    open_channel,
    serving,
    slow_link,
    starting,
)


def test_sigterm_refuses_new_calls_and_answers_the_accepted_ones(world):
    with serving(world.path, "--http-port", 0, "--health-port", 0, gates=[]) as server:
        with server.held() as running:
            accepted = [running, *(server.ask("e1") for _ in range(200))]
            server.await_depth("single", 200)
            server.process.terminate()
            eventually(lambda: health_at(server.address) == "UNAVAILABLE")
            server.process.terminate()  # as wrappers do; it must not cut the drain short
            assert health_at(server.health_address) == "NOT_SERVING"
            with pytest.raises(linkwell.UnavailableError, match=server.address):
                linkwell.connect(server.address).predict_tail("e1", "r")
        assert {len(call.result().predictions) for call in accepted} == {10}
        assert server.process.wait(PATIENCE) == 0


def test_a_large_last_reply_arrives_whole_over_a_slow_link(world):
    request = pb.PredictBatchRequest(queries=[{"head": "e50", "relation": "r"}] * 100, k=500)
    with (
        serving(world.path, "--http-port", 0, gates=[]) as server,
        slow_link(server.address) as far,
        open_channel(far) as channel,
    ):
        with server.held():
            call = LinkPredictionServiceStub(channel).PredictBatch.future(request, PATIENCE)
            server.await_depth("large", 1)
            server.process.terminate()
            eventually(lambda: health_at(server.address) == "UNAVAILABLE")
        assert [len(result.predictions) for result in call.result().results] == [500] * 100
        assert server.process.wait(PATIENCE) == 0


def test_a_call_that_outlasts_the_grace_is_ended_as_unavailable(world):
    with serving(world.path, "--grace", "0.2s", gates=[]) as server, server.held() as running:
        server.process.terminate()
        assert running.code().name == "UNAVAILABLE"
        assert server.process.wait(PATIENCE) == 0


def test_idle_clients_and_health_watchers_do_not_delay_the_exit(world):
    with serving(world.path, "--grace", "1h") as server:
        server.ask("e1").result()
        watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        server.process.terminate()
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert server.process.wait(PATIENCE) == 0


def test_a_batch_that_never_ends_ends_the_process(world):
    with serving(world.path, "--grace", "0.2s", gates=["impatient"]) as server, server.held():
        assert server.process.wait(PATIENCE) == 1
        assert "has been computing for" in server.log


def test_while_loading_it_is_not_serving_and_sigterm_still_ends_it(world):
    port = free_port()
    with starting(world.path, "--port", port, "--health-port", 0, gates=["hold-load"]) as server:
        check = run_here("health", "--health-port", server.health_address.split(":")[1])
        assert (check.returncode, check.stdout) == (1, "NOT_SERVING\n")
        with pytest.raises(linkwell.SetupError, match=f"cannot listen on 127.0.0.1:{port}"):
            linkwell.serve(world.path, port=port, workers=2)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert server.out == ""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_corrupt_bundle_at_the_start_is_named_and_nothing_serves(world, tmp_path, workers):
    table = shutil.copytree(world.path, tmp_path / "v1") / "table.npy"
    table.write_bytes(table.read_bytes()[:-1])
    with starting(tmp_path, "--workers", workers, "--log-format", "json") as server:
        assert (server.process.wait(PATIENCE), server.out) == (2, "")
        last = [json.loads(line) for line in server.log.splitlines()][-1]
    assert last["level"] == "error"
    assert last["message"].startswith(f"{table} is damaged")


@pytest.mark.parametrize("name", ["port", "http_port", "health_port"])
def test_a_port_in_use_is_named_even_if_its_owner_would_share_it(world, name):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner:
        port = owner.getsockname()[1]
        with pytest.raises(linkwell.SetupError, match=f"cannot listen on 127.0.0.1:{port}"):
            linkwell.serve(world.path, **{"port": 0, name: port}, workers=2)


def test_a_device_that_keeps_failing_ends_the_process(world):
    with serving(world.path, gates=[]) as server:
        (server.folder / "broken").touch()
        assert server.ask("e1").code().name == "INTERNAL"
        assert server.process.wait(PATIENCE) == 1
        assert "no longer passes its checks: the device is lost" in server.log


def test_it_says_which_device_and_how_many_threads_and_keeps_to_its_port(world):
    # The library that reads a container's quota takes this variable as one more bound.
    with serving(world.path, env={"LOKY_MAX_CPU_COUNT": "1", "CUDA_VISIBLE_DEVICES": ""}) as server:
        host, port = server.address.split(":")
        assert "Using cpu with 1 thread, because " in server.log
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {(s.laddr.ip.removeprefix("::ffff:"), s.laddr.port) for s in sockets} == {
            ("127.0.0.1", int(port))
        }
        assert run_here("health", env={"LINKWELL_PORT": port}).stdout == "SERVING\n"
        second = run_here("serve", world.path, "--port", port)
        assert second.returncode == 1
        assert f"cannot listen on {host}:{port}" in second.stderr


def test_the_variables_of_kubernetes_services_change_nothing(world):
    link = "tcp://127.0.0.1:1"
    injected = {f"LINKWELL{own}_PORT": link for own in ("", "_HTTP", "_HEALTH")} | {
        "LINKWELL_SERVICE_HOST": "127.0.0.1",
        "LINKWELL_SERVICE_PORT": "1",
        "LINKWELL_PORT_1_TCP": link,
    }
    with serving(world.path, env=injected) as server:
        port = server.address.split(":")[1]
        assert {s.laddr.port for s in psutil.Process(server.process.pid).net_connections()} == {
            int(port)
        }
        check = run_here("health", env=injected | {"LINKWELL_HEALTH_PORT": port})
        assert check.stdout == "SERVING\n"


@pytest.mark.parametrize("command", [["serve", "bundle"], ["health"]], ids=str)
def test_a_services_url_leaves_the_default_port_and_other_text_is_refused(command):
    def parsed(variable, *options):
        with mock.patch.dict(os.environ, LINKWELL_PORT=variable):
            own = typer.main.get_command(cli.app).commands[command[0]]
            return own.make_context(command[0], [*command[1:], *options]).params["port"]

    assert [parsed("tcp://127.0.0.1:1"), parsed("7")] == [50051, 7]
    for given in (["seven"], ["7", "--port", "tcp://127.0.0.1:1"]):
        with pytest.raises(typer.BadParameter, match="valid integer"):
            parsed(*given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"port": 70_000}, "port cannot be 70000: expected int <= 65535"),
        ({"port": 9000, "http_port": 9000}, "must all differ"),
        ({"http_port": "80"}, "http_port cannot be '80'"),
        ({"workers": 0}, "workers cannot be 0: expected int >= 1"),
        ({"max_queue": 0}, "max_queue cannot be 0"),
        ({"grace": "soon"}, "not a length of time"),
        ({"host": ""}, "is not an address"),
        ({"device": "tpu"}, "unknown device"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(world, options, message):
    with pytest.raises(linkwell.InputError, match=message):
        linkwell.serve(world.path, **options)


def test_the_client_asks_once_more_when_a_call_is_cut_off():
    outcomes = iter([False, True, False, False, True])

    def answer(request, context):
        return b"" if next(outcomes) else context.abort(grpc.StatusCode.UNAVAILABLE, "cut off")

    server, methods = (
        grpc.server(ThreadPoolExecutor(1)),
        grpc.unary_unary_rpc_method_handler(answer),
    )
    server.add_registered_method_handlers(
        "linkwell.v1.LinkPredictionService", {"PredictTail": methods}
    )
    client = linkwell.connect(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    assert client.predict_tail("a", "r") == []
    with pytest.raises(linkwell.UnavailableError, match="cut off"):
        client.predict_tail("a", "r")
    server.stop(0)
