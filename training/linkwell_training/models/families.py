"""The model families. A new one is a file that ends in a `Family`, and a line here."""

from linkwell_training.models import acre, complex, interstellar

# A search tries them in this order, so the quickest to learn comes first.
FAMILIES = (
    complex.FAMILY,
    interstellar.FAMILY,
    acre.FAMILY,
)
MODELS = {model: family for family in FAMILIES for model in family.models}
