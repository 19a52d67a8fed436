"""Cheap levels for the tests of training: the bare loop, and a search's trials in this process."""

import signal
from concurrent.futures import Future
from dataclasses import replace

import torch

from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.fit.validation import Validator
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.runs.settings import settings_for
from linkwell_training.search.planner import Planner
from linkwell_training.search.trial import run_trial
from linkwell_training.search.workers import LocalWorkers


def loop_on(data, config, epochs=1):
    dataset = load_dataset(data, 0)
    settings = settings_for(Shape.of(dataset), config)
    examples = build_examples(dataset, settings, ("train",))
    model = new_model(settings, dataset.vocabulary, examples)
    return TrainingLoop.lasting(model, examples, settings, epochs, 600), settings


def learnt(data, config, epochs):
    """A model from the loop alone, and its MRR on facts that it did not train on."""
    loop, _ = loop_on(data, config, epochs)
    loop.run()
    return loop.model, Validator(load_dataset(data, 0)).metrics(loop.model).mrr


def run_trials_here(patch):
    """In place of worker processes, each of which takes seconds to load PyTorch."""

    def submit(_, worker, trial, data, merit, threads):
        future = Future()
        future.set_result(run_trial(trial, data, merit, torch.get_num_threads()))
        return future

    patch.setattr(LocalWorkers, "_submit", submit)
    patch.setattr(LocalWorkers, "count_for", lambda *_: 1)


def end_after(patch, count, change=lambda trial: trial):
    """A search then ends by a number of trials, so that a slow machine changes nothing."""
    next_trial = Planner.next_trial

    def limited(*arguments):
        trial = next_trial(*arguments)
        if trial.number > count:
            return None
        return change(replace(trial, max_seconds=0.1) if trial.kind == "cell" else trial)

    patch.setattr(Planner, "next_trial", limited)


def when(task, fraction, action=lambda: signal.raise_signal(signal.SIGINT)):
    """A progress callback that acts once, by default as Ctrl-C does."""
    pending = [action]

    def on_progress(progress):
        if pending and progress.task == task and progress.fraction >= fraction:
            pending.pop()()

    return on_progress
