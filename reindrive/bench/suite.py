"""`reindrive bench`."""

import gc
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from reindrive.bench import networks
from reindrive.bench.arithmetic import teraflop_per_group
from reindrive.bench.gaussians import render_cloud
from reindrive.bench.quality import Race, time_to_quality
from reindrive.bench.scenes import LogSize, fuse_and_render
from reindrive.bench.sides import Side, Size
from reindrive.bench.surround import time_frame
from reindrive.bench.timing import Timing
from reindrive.config.command import positionals
from reindrive.config.compute import Compute
from reindrive.config.console import say
from reindrive.config.errors import UserError, require_at_least, unknown
from reindrive.config.files import find_config
from reindrive.generators.surround.card import require_sampling

PARTS_OF_STEP = {"rollout": ("rollout", "decode"), "reward": ("reward",), "update": ("update",)}
BY_DEFAULT = ("forward", *PARTS_OF_STEP, "step", "sft", "triplets", "render", "gaussians")
NAMES = (*BY_DEFAULT, "arithmetic", "time-to-quality", "surround")


@dataclass(frozen=True, kw_only=True)
class BenchConfig(Compute):
    """Time each stage beside stock diffusers and the DiffusionNFT reference recipe, on seeded inputs."""

    names: tuple[str, ...] = positionals(f"Any of {', '.join(NAMES)}; by default all but the last three.", ())
    size: Size = "nano"
    """The bundled models, or the paper's architectures with random weights, which need a GPU and no download."""
    recipe: str | None = None
    """An `rl` recipe to time in place of the default for the size, such as low-memory."""
    baseline: bool = True
    """Time the baseline too."""
    repeats: int = 1
    """Report the median of this many runs."""
    solver_steps: int | None = None
    """For `surround`: DDIM steps, by default the model's own."""
    log: LogSize = LogSize()
    race: Race = Race()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, repeats=self.repeats)
        if self.solver_steps is not None:
            require_sampling(self.solver_steps, guidance=1)


def bench(config: BenchConfig) -> dict[str, Any]:
    """Return the `hardware`, the `results` and, if it was named, the `arithmetic`."""
    names = _checked_names(config)
    compute = Compute(**{column.name: getattr(config, column.name) for column in fields(Compute)})
    ours, baseline = (Side(config.size, compute, is_baseline, config.recipe) for is_baseline in (False, True))

    @cache
    def both(benchmark: Callable[[Side, int], Timing]) -> list[Timing]:
        timings = []
        for side in (ours, baseline)[: 1 + config.baseline]:
            say(f"Timing {benchmark.__name__}" + ", baseline" * side.is_baseline)
            timings.append(benchmark(side, config.repeats))
            gc.collect()  # so that the next one's peak memory is its own
        return timings

    report: dict[str, Any] = {"hardware": _hardware(compute), "size": config.size, "results": []}
    for name in names:
        if name == "arithmetic":
            mine, theirs = map(teraflop_per_group, (ours, baseline))
            report[name] = {"tflop": mine, "baseline_tflop": theirs, "share": sum(mine.values()) / sum(theirs.values())}
        elif name == "time-to-quality":
            report["results"].append(time_to_quality(ours, baseline, config.race))
        elif name == "render":
            say("Timing render")
            fused, rendered, plain = fuse_and_render(config.log, config.baseline)
            report["results"] += [_result("fuse", fused), _result(name, rendered, plain)]
        elif name == "gaussians":
            report["results"].append(_result(name, render_cloud(config.repeats)))
        elif name == "surround":
            say("Timing surround")
            ways = time_frame(config.size, compute, config.solver_steps, config.repeats, config.baseline)
            report["results"] += [_result(way, *timings) for way, timings in ways.items()]
        elif name in PARTS_OF_STEP:
            report["results"].append(_result(name, *(t.only(*PARTS_OF_STEP[name]) for t in both(networks.step))))
        else:
            report["results"].append(_result(name, *both(getattr(networks, name))))
    return report


def show(report: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False)
    console.print(f"{report['size']} on {report['hardware']}")
    table, notes = Table("", "seconds", "baseline", "speed-up", "peak MB", "our phases", box=None), []
    for result in report["results"]:
        shares = sorted(result.get("phases", {}).items(), key=lambda item: -item[1])
        table.add_row(
            result["name"],
            *(f"{result[key]:.4g}" if result.get(key) else "" for key in ("seconds", "baseline_seconds")),
            f"{result['speedup']:.1f}x" if result.get("speedup") else "",
            f"{result['peak_memory_mb']:.0f}",
            ", ".join(f"{name} {share:.0%}" for name, share in shares if share >= 0.05),
        )
        notes += [f"{result['name']}: {key.replace('_', ' ')} {result[key]}" for key in result if "scaled" in key]
        if result["name"] == "surround":
            stock = result.get("baseline_peak_memory_mb")
            notes.append(f"surround: {result['solver_steps']} solver steps, for one frame of six views")
            notes += [f"surround: the stock pipeline's peak is {stock:.0f} MB"] if stock else []
        if result.get("warm_up_seconds", 0) > 10:
            notes.append(f"{result['name']}: warming up, with any compilation, took {result['warm_up_seconds']:.0f} s")
        if result.get("speedup", 1) is None:
            notes.append(
                "We did not reach the baseline's best."
                if result["baseline_improved"]
                else "The baseline never improved."
            )
    if counted := report.get("arithmetic"):
        mine, theirs = (sum(counted[key].values()) for key in ("tflop", "baseline_tflop"))
        notes.append(f"A group at the paper's shape: {mine:,.0f} TFLOP, {counted['share']:.1%} of {theirs:,.0f}")
    console.print(*([table] if report["results"] else []), *notes, sep="\n")


def _checked_names(config: BenchConfig) -> list[str]:
    names = list(dict.fromkeys(name.lower().replace("_", "-") for name in config.names or BY_DEFAULT))
    for name in names:
        if name not in NAMES:
            raise UserError(unknown("benchmark", name, NAMES))
    if config.solver_steps and "surround" not in names:
        raise UserError("solver_steps is for `reindrive bench surround`; the others take theirs from --recipe.")
    if config.recipe:
        find_config(config.recipe, "rl", "recipe")
    if config.size == "paper" and "time-to-quality" in names:
        raise UserError("time-to-quality needs trained weights, and --size paper has random ones; use --size nano.")
    if (
        config.size == "paper"
        and config.device == "auto"
        and config.torch_device.type == "cpu"
        and set(names) - {"arithmetic", "render", "gaussians"}
    ):
        raise UserError("--size paper would take days without a GPU; use --size nano, or `reindrive bench arithmetic`.")
    return names


def _result(name: str, ours: Timing, baseline: Timing | None = None) -> dict[str, Any]:
    def fields_of(timing: Timing) -> dict[str, Any]:
        shares = {phase: round(seconds / timing.seconds, 4) for phase, seconds in timing.phases.items()}
        return {"seconds": timing.seconds, "peak_memory_mb": timing.peak_memory_mb, "phases": shares, **timing.notes}

    result = {"name": name, **fields_of(ours)}
    if baseline:
        result |= {f"baseline_{key}": value for key, value in fields_of(baseline).items()}
        result["speedup"] = baseline.seconds / ours.seconds
    return result


def _hardware(compute: Compute) -> str:
    processor = f"{torch.get_num_threads()} of {os.cpu_count()} {platform.machine()} cores"
    gpu = f"{torch.cuda.get_device_name()} and " if compute.torch_device.type == "cuda" else ""
    return f"{gpu}{processor}, {str(compute.dtype).removeprefix('torch.')}, torch {torch.__version__}"
