"""What a caller may choose of a job. The CLI and Python read this, so it imports no PyTorch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import DataOptions
from linkwell_core.keywords import Options, about
from linkwell_core.ranking.options import Names

Config = str | Path | Mapping[str, Any] | None  # a file, or a mapping of the same shape
Duration = str | float | None


def _limit(default: str) -> Meta:
    return about(f"For the whole command, such as 90s or 2h; {default} by default.")


class JobOptions(DataOptions, frozen=True, kw_only=True):
    """An option that is named like a setting overrides that of `config`, unless it is None."""

    epochs: Annotated[int | None, about("The most epochs; replaces the default time limit.")] = None
    seed: Annotated[int | None, about("Seeds the split and the training.")] = None
    config: Annotated[Config, about("A TOML file of settings.")] = None
    rerank: Annotated[bool | None, about("Fit a re-ranker.")] = None
    text: Annotated[bool | None, about("Learn from the entities' text too.")] = None
    text_model: Annotated[
        str | Path | None,
        about("Another sentence encoder, on the hub or in a folder.", is_text=True),
    ] = None
    device: Annotated[str, about("auto, cpu or cuda.")] = "auto"
    resume: Annotated[bool, about("Continue the work in --out.")] = False
    force: Annotated[bool, about("Replace the output if it exists.")] = False


class TrainOptions(JobOptions, frozen=True, kw_only=True):
    model: Annotated[
        str | None, about("The model to train; by default auto, the best that the time buys.")
    ] = None
    time_limit: Annotated[Duration, _limit("20m")] = None
    cell: Annotated[
        str | Path | None, about("A search's folder; trains its best Interstellar cell.")
    ] = None


class SearchOptions(JobOptions, frozen=True, kw_only=True):
    not_taken = ("epochs",)

    model: Annotated[str | None, about("Search only this model or family of models.")] = None
    time_limit: Annotated[Duration, _limit("30m")] = None
    strategy: Annotated[
        str | None, about("For Interstellar cells: warm (the default), cold or random.")
    ] = None
    cluster: Annotated[str | None, about("Run trials on the Dask scheduler at this address.")] = (
        None
    )
    config: Annotated[Config, about("A TOML file of settings that are fixed, not tuned.")] = None


class UpdateOptions(JobOptions, frozen=True, kw_only=True):
    # The old run's hold.
    not_taken = ("seed", "config", "rerank", "text", "text_model", "target_relation")

    retract: Annotated[Input | None, about("False facts to remove, and never offer.")] = None
    retract_entities: Annotated[
        Names, about("Remove an entity and its facts, with no record.", flag="--retract-entity")
    ] = ()
    retract_relations: Annotated[
        Names, about("The same, for a relation.", flag="--retract-relation")
    ] = ()
    erase: Annotated[Input | None, about("Facts to remove, unlearn, and keep no record of.")] = None
    journal: Annotated[
        str | Path | None,
        about("A server's journal, as a file or a PostgreSQL URL, to learn from.", is_text=True),
    ] = None
    time_limit: Annotated[Duration, _limit("a share of the first run's")] = None


class AlignOptions(JobOptions, frozen=True, kw_only=True):
    not_taken = ("labels", "target_relation", "epochs", "rerank", "text", "text_model", "resume")

    reference: Annotated[Input | None, about("Other known pairs, only to measure the matches.")] = (
        None
    )
    method: Annotated[str, about("auto, propagation or cell.")] = "auto"
    strategy: Annotated[str | None, about("Search for the cell: warm, cold or random.")] = None
    time_limit: Annotated[Duration, _limit("10m")] = None


class AuditOptions(Options, frozen=True, kw_only=True):
    top: Annotated[Annotated[int, Meta(ge=1)] | None, about("Write only this many.")] = None
    time_limit: Annotated[Duration, _limit("10m")] = None
    device: Annotated[str, about("auto, cpu or cuda.")] = "auto"
    force: Annotated[bool, about("Replace the output if it exists.")] = False
