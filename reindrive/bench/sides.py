"""The two sides of a comparison: their recipes, generators and inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any, Literal

from torch import Tensor

from reindrive.bench import paper_size
from reindrive.bench.baseline import StockWanVace
from reindrive.config.command import parse
from reindrive.config.compute import Compute
from reindrive.generators.wan import WanVace
from reindrive.logs import open_scene
from reindrive.render import Condition, render_points
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward
from reindrive.reward.train import JudgeConfig
from reindrive.rl.config import RlConfig
from reindrive.rl.policy import Policy
from reindrive.rl.step import Trainer
from reindrive.scene import Clip, Shot
from reindrive.training import Run

Size = Literal["nano", "paper"]
SCENE, START = "synthetic:200", 8


def recipe(command: str, kind: type, name: str | None, *options: str) -> Any:
    return parse(command, kind, [*(["--config", name] if name else []), *options])[0]


@dataclass(frozen=True)
class Side:
    size: Size
    compute: Compute
    is_baseline: bool
    rl_recipe: str | None = None
    """In place of our default for the size."""

    @property
    def on_gpu(self) -> bool:
        return self.compute.torch_device.type == "cuda"

    def config(self, command: str, kind: type, *options: str) -> Any:
        name = "paper" if self.size == "paper" else None
        if command == "rl":
            ours = self.rl_recipe or (name and "full")
            name = (name or "reference") if self.is_baseline else ours
        chosen = {key: value for key, value in asdict(self.compute).items() if value != getattr(Compute, key)}
        config = replace(recipe(command, kind, name, *options), **chosen)
        return replace(config, model=paper_size.MODEL) if self.size == "paper" else config

    def generator(self, config: Any, full_training: bool = False) -> WanVace:
        kind = StockWanVace if self.is_baseline else WanVace
        if self.size == "paper":
            return paper_size.random_generator(kind, config, full_training)
        return kind.load(config.model, config, full_training)

    def judge_network(self, config: RlConfig) -> Judge:
        if self.size == "paper":
            return paper_size.random_judge(recipe("judge", JudgeConfig, "paper").architecture)
        return Judge.load(config.judge)

    def judge(self, config: RlConfig) -> PairwiseReward:
        """Both sides take vehicles from the scene, which spares the baseline its detector."""
        return PairwiseReward(self.judge_network(config), replace(config.reward, units="scene"), config)

    def clip(self, clip: Clip) -> tuple[Condition, Tensor]:
        """A condition and its recorded video."""
        if self.size == "paper":
            return (condition := paper_size.random_condition(clip)), condition.control[0]
        return _recorded(clip)

    def policy(self, config: RlConfig) -> Policy:
        policy = Policy(generator := self.generator(config), config)
        if isinstance(generator, StockWanVace):
            generator.restore_peft()
        return policy

    @contextmanager
    def trainer(self, config: RlConfig, conditions: list[Condition]) -> Iterator[Trainer]:
        with scratch_run(config) as run:
            yield Trainer(run, self.policy(config), self.judge(config), conditions, config)


@contextmanager
def scratch_run(config: Any) -> Iterator[Run]:
    with TemporaryDirectory() as folder, Run(replace(config, output=folder)) as run:
        yield run


@cache
def _recorded(clip: Clip) -> tuple[Condition, Tensor]:
    shot = Shot.of(scene := open_scene(SCENE), clip, START)
    return Condition.of(scene, shot, render_points(scene, shot)), shot.recorded_video(scene)
