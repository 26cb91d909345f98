"""Train every valid combination of some training settings, and compare the results on held-out text."""

from .comparison import Result
from .planning import Run, plan_sweep, read_sweep
from .running import run_sweep

__all__ = ["Result", "Run", "plan_sweep", "read_sweep", "run_sweep"]
