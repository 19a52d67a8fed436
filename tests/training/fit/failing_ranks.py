"""Trains twice in a pair of processes for each fault, and prints what each process saw.

No process ends before its partner has reported, so none learns of a fault from the other's end.
"""

import gc
import json
import multiprocessing
import os
import queue
import socket
import sys
import time
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import torch
from torch import distributed

import linkwell
from linkwell_training import train as training
from linkwell_training.fit import distributed as group
from linkwell_training.fit import loop, replicas
from linkwell_training.runs import job

CONFIG = {
    "model": "complex",
    "rerank": False,
    "epochs": 1,
    "batch_size": 512,
    "complex": {"width": 8},
}


def fail(*_):
    raise MemoryError


def nccl_rules():
    """Its orderly end waits for the others, which after a fault are inside a sum."""
    aborted, destroy = [], distributed.destroy_process_group
    distributed.ProcessGroup.abort = lambda group: aborted.append(True)

    def wait_unless_aborted(*group):
        if not aborted:
            time.sleep(600)
        destroy(*group)

    distributed.destroy_process_group = wait_unless_aborted


def arrange(fault, rank, other_is_done):
    match fault, rank:
        case ("first fails in a step", 0) | ("second fails in a step", 1):
            nccl_rules()
            loop.batch_loss = fail
        case "second fails between steps", 1:
            replicas.TrainingLoop = fail
        case "second stalls in a step", 0:
            group._STEP_PATIENCE = timedelta(seconds=2)
        case "second stalls in a step", 1:
            loop.batch_loss = lambda *_: fail(other_is_done.wait(600))
        case "second has no GPU", 0:
            job.choose_device = lambda _: torch.device("cuda")
            group.own_gpu = torch.cuda.set_device = lambda *_: None
        case "first fails after a long read", _:
            group._START_PATIENCE = timedelta(seconds=3)
            reads = iter([lambda *_: fail(time.sleep(3.5)), training.load_dataset])
            training.load_dataset = lambda *given: next(reads)(*given)


def attempt(data, out):
    try:
        return linkwell.train(data, out, config=CONFIG, device="cpu").status
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def member(fault, rank, port, data, out, reports, done):
    place = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in place.items()})
    os.environ.update(TORCHELASTIC_RUN_ID="test", GLOO_SOCKET_IFNAME="lo")
    arrange(fault, rank, done)
    first = attempt(data, out)
    done.set()
    reports.put((rank, [first, attempt(data, f"{out} again")]))
    time.sleep(600)


def run_pair(fault, data, out):
    forks = multiprocessing.get_context("fork")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    reports = forks.Queue()
    shared = port, data, out, reports, forks.Event()
    pair = [forks.Process(target=member, args=(fault, rank, *shared)) for rank in (0, 1)]
    try:
        for process in pair:
            process.start()
        return [seen for _, seen in sorted(reports.get(timeout=40) for _ in pair)]
    except queue.Empty:
        return [["hangs", "hangs"]] * 2
    finally:
        for process in pair:
            process.kill()


def main(data, out, *faults):
    gc.disable()  # each fork would copy the pages that it walks
    import_module("torch._dynamo")  # once, and not in each process's optimiser
    job.compile_all()
    print(json.dumps({fault: run_pair(fault, data, Path(out, fault)) for fault in faults}))


if __name__ == "__main__":
    main(*sys.argv[1:])
