"""The table of subcommands. Each is imported only when it is called, so `reindrive --help` answers at once."""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from reindrive import __version__
from reindrive.config.startup import importing


class Command(NamedTuple):
    function: str
    summary: str
    show: str | None = None


COMMANDS = {
    "import": Command("logs.importing:import_log", "store driving logs as scenes"),
    "inspect": Command(
        "generate.inspection:inspect_scene", "list a scene's cameras and actors", "generate.inspection:show"
    ),
    "preview": Command("generate.preview:preview", "write each scenario's condition video"),
    "scenario": Command("authoring.sentence:scenario", "write a scenario file from a sentence"),
    "export": Command("authoring.export:export", "write scenarios as OpenSCENARIO"),
    "mine": Command("authoring.mining:mine", "keep the hardest scenarios of a set", "authoring.mining:show"),
    "sft": Command("sft.train:train", "fine-tune a model on recorded drives"),
    "triplets": Command("data_builders.triplets:build_triplets", "generate preference triplets for a judge"),
    "judge": Command("reward.train:train", "train a judge on triplets"),
    "rl": Command("rl.train:train", "post-train a LoRA on edited scenes"),
    "generate": Command("generate.videos:generate", "write each scenario's video"),
    "score": Command("scoring.score:score", "rank videos of one scene with a judge", "scoring.score:show"),
    "audit": Command("scoring.audit:audit", "measure a judge on damaged copies of real vehicles", "scoring.audit:show"),
    "evaluate": Command("evaluate.evaluate:evaluate", "measure a model or adapter", "evaluate.evaluate:show"),
    "completion": Command("completion.train:train", "train vehicle completion on meshes"),
    "reconstruction": Command("reconstruction.train:train", "train the network that turns images into Gaussians"),
    "cotrain": Command("cotrain.train:train", "train a reconstruction and a generator on each other's views"),
    "traffic": Command("traffic.train:train", "train the model that turns sentences into traffic"),
    "bench": Command("bench.suite:bench", "time each stage beside its baseline", "bench.suite:show"),
    "nano": Command("nano.train:train", "retrain the bundled small model and its judge"),
    "nano-surround": Command("nano.surround.train:train", "retrain the bundled surround-view models"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("reindrive", description="RL post-training of driving video diffusion.")
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        choices.add_parser(name, help=command.summary)
    name = parser.parse_args(arguments[:1]).name

    function, _, show = COMMANDS[name]
    with importing():
        from reindrive.config.command import run_command

        called = pkgutil.resolve_name(f"reindrive.{function}")
        shown = pkgutil.resolve_name(f"reindrive.{show}") if show else None
    return run_command(name, called, arguments[1:], shown)
