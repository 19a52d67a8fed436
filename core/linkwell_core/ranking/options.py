"""What a caller may choose about a prediction, and about the model that makes it."""

from typing import Annotated

from msgspec import Meta

from linkwell_core.keywords import Options, about
from linkwell_core.system.devices import check_device

DEFAULT_K = 10

Names = tuple[str, ...]
GIVEN = "Facts that hold for this call only, and may name new entities."


class PredictOptions(Options, frozen=True, kw_only=True):
    """Python, the CLI, gRPC, HTTP and TorchServe all take their options from these fields.

    A new one also needs a field of the same name in the proto's `PredictOptions`. The filters
    combine, and apply before the top k are chosen.
    """

    k: Annotated[int, Meta(ge=0), about("Answers for each query.")] = DEFAULT_K
    include_known: Annotated[bool, about("Offer known facts too.")] = False
    explain: Annotated[bool, about("Give each answer's evidence.")] = False
    types: Annotated[Names, about("Only entities of any of these types.", flag="--type")] = ()
    candidates: Annotated[Names, about("Only these entities.", from_file=True)] = ()
    seen: Annotated[bool, about("Only entities seen on that side of the relation.")] = False
    given: Annotated[tuple[tuple[str, str, str], ...], about(GIVEN, is_facts=True)] = ()


class SuggestOptions(Options, frozen=True, kw_only=True):
    top: Annotated[Annotated[int, Meta(ge=1)] | None, about("Write only this many.")] = None
    min_probability: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        about("Write only those this likely; without --top, 0.1 by default."),
    ] = None
    relations: Annotated[Names, about("Only facts of these relations.", flag="--relation")] = ()
    types: Annotated[Names, about("Only facts with an entity of these types.", flag="--type")] = ()
    explain: Annotated[bool, about("Give each suggestion's evidence.")] = False
    format: Annotated[
        str | None, about("neo4j or neptune: write a .csv file for that database to load.")
    ] = None
    base: Annotated[str | None, about("For an .nt file: goes before any name that is no IRI.")] = (
        None
    )


class LoadOptions(Options, frozen=True, kw_only=True):
    device: Annotated[str, about("auto, cpu or cuda.")] = "auto"
    rerank: Annotated[bool, about("Re-rank the model's own order of answers.")] = True
    exact: Annotated[bool, about("Do without the approximations that export measured.")] = False

    def __post_init__(self) -> None:
        check_device(self.device)
