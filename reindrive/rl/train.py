"""`python -m reindrive.rl.train`. One step is in `step.py`."""

from functools import partial
from typing import Any

from reindrive.config.command import run_command
from reindrive.config.console import say
from reindrive.generators.wan import WanVace
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward
from reindrive.rl.config import RlConfig
from reindrive.rl.evaluation import Evaluation
from reindrive.rl.inputs import check_inputs
from reindrive.rl.policy import Policy
from reindrive.rl.results import export_latest, record_evaluation, save_first_group
from reindrive.rl.step import Trainer


def train(config: RlConfig) -> dict[str, Any]:
    """Return the content of the run's `summary.json`."""
    inputs = check_inputs(config)
    with inputs.run as run:
        judge = PairwiseReward(Judge.load(config.judge), config.reward, config)
        policy = Policy(WanVace.load(inputs.model, config), config)
        evaluation = Evaluation(inputs.held_out or inputs.training, policy, judge, config)
        trainer = Trainer(run, policy, judge, [case.condition for case in inputs.training], config)
        trainer.on_first_group = partial(save_first_group, inputs)
        evaluate = partial(record_evaluation, inputs, policy, evaluation)
        if run.step == 0 or (run.step == config.steps and run.notes["summary"]["steps"] != run.step):
            evaluate()
        for step in run.steps("RL", on_checkpoint=partial(export_latest, run, policy)):
            trainer.step(step)
            if step % config.evaluate_every == 0 or step == config.steps or config.guards.alarmed(run.history):
                evaluate()
    say(f"Wrote {run.folder / 'adapter'} and {run.folder / 'report.html'}")
    return dict(run.notes["summary"])


if __name__ == "__main__":
    raise SystemExit(run_command("rl", train))
