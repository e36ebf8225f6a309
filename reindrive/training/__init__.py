"""The run object that every trainer uses, and the supervised loop."""

from reindrive.training.config import RunConfig
from reindrive.training.run import Run
from reindrive.training.supervised import SupervisedConfig, fit

__all__ = ["Run", "RunConfig", "SupervisedConfig", "fit"]
