"""What a caller may choose about a prediction."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_K = 10


class PredictOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Python, the CLI, gRPC, HTTP and TorchServe all take their options from these fields.

    The filters combine, and apply before the best are chosen.
    """

    k: Annotated[int, Meta(ge=0, description="Answers for each query.")] = DEFAULT_K
    include_known: Annotated[bool, Meta(description="Offer known facts too.")] = False
    explain: Annotated[bool, Meta(description="Give each answer's evidence.")] = False
    types: Annotated[tuple[str, ...], Meta(description="Only entities of any of these types.")] = ()
    candidates: Annotated[tuple[str, ...], Meta(description="Only these entities.")] = ()
    seen: Annotated[bool, Meta(description="Only entities seen on that side of the relation.")] = (
        False
    )
