"""`reindrive generate`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from reindrive.completion import completion_digest
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.files import digest_of, locked
from reindrive.config.ranks import join_ranks
from reindrive.data_builders.cases import CaseConfig, Plan, ScenarioConfig, plan_cases, stream_cases
from reindrive.generate.folder import VideoFolder, digest_file
from reindrive.generate.model import ChosenModel, ModelConfig, require_reward
from reindrive.generate.records import label_record, scenario_record
from reindrive.generate.sampling import Sampler
from reindrive.reward.judge import Judge, find_judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig
from reindrive.scene import Clip
from reindrive.scene.clip import require_frames

MAX_BEST_OF = 64


@dataclass(frozen=True, kw_only=True)
class GenerateConfig(ModelConfig, ScenarioConfig):
    """Generate each scenario's video as OUTPUT/NAME.mp4, with its labels, and one COCO file of them all.

    The model, the clip's size and the solver steps default to those that the adapter was trained with. Run again, the
    command keeps the videos that are finished.
    """

    output: str
    """The folder for the videos."""
    frames: int | None = None
    """The length of each video, 4k+1. Beyond clip.frames, windows of that length are chained."""
    best_of: int = 1
    """Sample each window this many times, and keep the sample that the judge prefers."""
    judge: str | None = None
    """For best_of: nano, footage or a folder written by `reindrive judge`; by default footage above 128 rows."""
    units: str = "scene"
    """For best_of, where vehicles are: `scene`, or a detector (yolo26x.pt, facebook/detr-resnet-50)."""
    seed: int = 0
    """With a scenario's name, decides its noise."""
    overwrite: bool = False
    """Delete the folder's videos if they were made with other settings, which is otherwise refused."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, best_of=self.best_of)
        if self.best_of > MAX_BEST_OF:
            raise UserError(f"best_of is {self.best_of}; use {MAX_BEST_OF} at most.")
        if self.frames is not None:
            require_frames("frames", self.frames)


def generate(config: GenerateConfig) -> dict[str, Any]:
    """Return the paths of the `videos` and their `labels`, in the order of the scenarios, the path of the `coco` file,
    and how many videos were `generated` now and `kept` from before."""
    ranks, model = join_ranks(config.torch_device), ChosenModel.of(config)
    if config.best_of > 1:
        require_reward(config.judge or model.judge, config.units)
    cases = config.at_size(_whole_clip(model.clip, config.frames))
    folder = VideoFolder(Path(config.output).expanduser(), _settings(config, model, cases.clip))
    plans = ranks.on_main(lambda: plan_cases(cases))
    _require_judgeable(config, plans)
    with ExitStack() as held:
        waiting = ranks.on_main(lambda: _claim(folder, plans, config.overwrite, held))
        # Loaded before anything is deleted, so that a model that fails to load costs no video.
        sampler = _load_sampler(config, model) if ranks.share(waiting) else None
        ranks.on_main(lambda: folder.begin(stale=[plan.scenario.name for plan in waiting]))
        if sampler:
            _write_videos(ranks.share(waiting), cases, sampler, folder, config.seed)
        ranks.gather(None)
        names = [plan.scenario.name for plan in plans]
        coco = ranks.on_main(lambda: folder.write_coco(names))
    if others := sorted(set(folder.names()) - set(names)):
        say(f"{len(others)} videos of other scenarios, such as {folder.video(others[0])}, are left out of coco.json")
    return {
        "videos": [str(folder.video(name)) for name in names],
        "labels": [str(folder.labels(name)) for name in names],
        "coco": str(coco),
        "generated": len(waiting),
        "kept": len(plans) - len(waiting),
    }


def _claim(folder: VideoFolder, plans: list[Plan], overwrite: bool, held: ExitStack) -> list[Plan]:
    """Lock the folder, and return the plans that it has no finished video of."""
    held.enter_context(locked(folder.path))
    folder.check(plans, overwrite)
    waiting = [plan for plan in plans if not folder.is_finished(plan)]
    if kept := len(plans) - len(waiting):
        say(f"Keeping {kept} finished videos")
    if again := len({plan.scenario.name for plan in waiting} & set(folder.names())):
        say(f"Replacing {again} videos that were damaged, or made of another scenario, scene or setting")
    return waiting


def _write_videos(plans: Sequence[Plan], cases: CaseConfig, sampler: Sampler, folder: VideoFolder, seed: int) -> None:
    """Each video depends on its own plan alone, so the number of ranks changes none."""
    for plan, case in progress(stream_cases(cases, plans), "Generating", len(plans)):
        name = case.scenario.name
        video, windows = sampler(case.condition, seed, name)
        record = {"scenario": scenario_record(plan), "windows": [asdict(window) for window in windows]}
        folder.write(plan, video, round(case.fps, 3), record | (label_record(name, case.labels) if case.labels else {}))
        say(f"Wrote {folder.video(name)}")


def _whole_clip(window: Clip, frames: int | None) -> Clip:
    if frames is None or frames == window.frames:
        return window
    if frames < window.frames or window.frames == 1:
        raise UserError(
            f"frames is {frames}, which windows of {window.frames} cannot make up; set --clip.frames {frames} instead."
        )
    return replace(window, frames=frames)


def _require_judgeable(config: GenerateConfig, plans: list[Plan]) -> None:
    if config.best_of > 1 and config.units == "scene" and (given := [p for p in plans if p.scenario.condition]):
        raise UserError(
            f"{given[0].place}: a condition video has no boxes for best_of to judge; name a detector with --units."
        )


def _load_sampler(config: GenerateConfig, model: ChosenModel) -> Sampler:
    reward = None
    if config.best_of > 1:
        reward = PairwiseReward(Judge.load(config.judge or model.judge), RewardConfig(units=config.units), config)
    return Sampler(model.load(config), model.clip.frames, model.solver_steps, config.best_of, reward)


def _settings(config: GenerateConfig, model: ChosenModel, whole: Clip) -> dict[str, Any]:
    """All that changes a video, apart from its scenario. Weights count by their content, wherever they lie."""
    judge = config.judge or model.judge
    judged = {"judge": digest_of(find_judge(judge)), "units": config.units} if config.best_of > 1 else {}
    return {
        "model": digest_of(model.source),
        "adapter": model.adapter and digest_file(model.adapter),
        "clip": asdict(model.clip),
        "frames": whole.frames,
        "solver_steps": model.solver_steps,
        "completion": completion_digest(config.completion),
        "seed": config.seed,
        "best_of": config.best_of,
    } | judged
