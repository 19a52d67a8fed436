"""Several real processes on one port."""

import os

import psutil

import linkwell
from servers import PATIENCE, eventually, health_at, serving
from support import fixed_bundle


def best_from_new_connections(server, count=40):
    answers = set()
    for _ in range(count):
        with linkwell.connect(server.address) as client:
            answers.add(client.predict_tail("a", "r", 1)[0].entity)
    return answers


def workers_of(server):
    return psutil.Process(server.process.pid).children()


def have_ended(processes):
    return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)


def test_workers_share_the_port_and_the_metrics_and_each_reloads_and_is_replaced(tmp_path):
    fixed_bundle(tmp_path / "v1", {"a": 0, "b": 0, "c": 2, "d": 1}, "a r b")
    with serving(tmp_path, "--workers", 2, "--http-port", 0, "--health-port", 0) as server:
        first, second = workers_of(server)
        port = int(server.address.split(":")[1])
        clients = [linkwell.connect(server.address) for _ in range(40)]
        assert {client.predict_tail("a", "r", 1)[0].entity for client in clients} == {"c"}
        for worker in (first, second):
            assert any(s.raddr and s.laddr.port == port for s in worker.net_connections())
        for client in clients:
            client.close()
        assert server.samples("calls_total") == {"PredictTail OK": 40}

        newer = fixed_bundle(tmp_path / "v2", {"a": 0, "b": 0, "c": 1, "d": 2}, "a r b")
        everywhere = {linkwell.load(newer).model_info().model_version: 2}
        eventually(lambda: server.samples("model_info") == everywhere)
        assert best_from_new_connections(server) == {"d"}

        first.kill()
        eventually(lambda: "is started again" in server.log)
        assert best_from_new_connections(server) == {"d"}
        assert health_at(server.health_address) == "SERVING"
        eventually(lambda: server.samples("model_info") == everywhere)
        assert server.samples("calls_total") == {"PredictTail OK": 120}

        workers = workers_of(server)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert len(workers) == 2
        assert have_ended(workers)


def test_workers_do_not_outlive_a_killed_supervisor(world, tmp_path):
    with serving(world.path, "--workers", 2, env={"TMPDIR": os.fspath(tmp_path)}) as server:
        workers = workers_of(server)
        server.process.kill()
        assert len(workers) == 2
        eventually(lambda: have_ended(workers))
