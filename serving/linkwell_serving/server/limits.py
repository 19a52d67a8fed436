"""What one call may ask for, and what callers may hold."""

from linkwell_core.errors import InputError
from linkwell_core.ranking.options import PredictOptions

MAX_K = 10_000
MAX_TYPES = 100
MAX_BATCH_SIZE = 10_000
MAX_OVERLAY_FACTS = 1_000_000
MAX_PREDICTIONS = 100_000
MAX_EXPLAINED_PREDICTIONS = 1000
MAX_REQUEST_BYTES = 4 * 2**20
REQUEST_SECONDS = 10  # for a new connection to say what it wants
MAX_HTTP_CONNECTIONS = 512  # half of the files that a process may usually open
MAX_HTTP_CALLS = MAX_HTTP_CONNECTIONS - 64  # so that a health check always finds a place


def check_options(options: PredictOptions) -> None:
    if options.k > MAX_K:
        raise InputError(f"k may be at most {MAX_K:,}, not {options.k:,}")
    for name, most in (("types", MAX_TYPES), ("candidates", MAX_BATCH_SIZE)):
        if (count := len(getattr(options, name))) > most:
            raise InputError(f"a call may list {most:,} {name}, not {count:,}")


def check_size(queries: int, k: int = 1, explain: bool = False) -> None:
    if queries > MAX_BATCH_SIZE:
        raise InputError(f"a call may hold {MAX_BATCH_SIZE:,} items, not {queries:,}")
    limit = MAX_EXPLAINED_PREDICTIONS if explain else MAX_PREDICTIONS
    kind = "predictions with evidence" if explain else "predictions"
    if queries * k > limit:
        raise InputError(
            f"a reply may hold {limit:,} {kind}, not {queries * k:,}; "
            "lower k, or send fewer queries"
        )
