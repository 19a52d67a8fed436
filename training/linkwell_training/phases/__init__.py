"""The phases of a run, which `trainer.py` takes in turn."""
