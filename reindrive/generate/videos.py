"""`reindrive generate`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from reindrive.completion import completion_digest
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.files import digest_of, locked
from reindrive.config.ranks import join_ranks
from reindrive.data_builders.cases import Plan, ScenarioConfig, plan_cases, stream_cases
from reindrive.data_builders.surround_cases import Family, stream_families, with_prompt
from reindrive.generate.folder import VideoFolder, digest_file
from reindrive.generate.model import ChosenModel, require_reward
from reindrive.generate.records import Record, label_record, scenario_record
from reindrive.generate.sampling import Sampler
from reindrive.generate.surround import AnyModelConfig, ChosenSurround, draw
from reindrive.generators.wan import require_conditions
from reindrive.reward.judge import Judge, find_judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig
from reindrive.scene import Clip
from reindrive.scene.clip import require_frames

MAX_BEST_OF = 64


@dataclass(frozen=True, kw_only=True)
class GenerateConfig(AnyModelConfig, ScenarioConfig):
    """Generate each scenario's video as OUTPUT/NAME.mp4, with its labels, and one COCO file of them all.

    The model, the clip's size and the solver steps default to those that the adapter was trained with. Run again, the
    command keeps the videos that are finished. A surround-view model draws all cameras, and adds nuScenes tables.
    """

    output: str
    """The folder for the videos."""
    prompt: str | None = None
    """In place of every scenario's own."""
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


Video = tuple[Plan, Tensor, float, Record]
"""With its frame rate and its labels."""


def generate(config: GenerateConfig) -> dict[str, Any]:
    """Return the paths of the `videos` and their `labels`, in the order of the scenarios, the path of the `coco` file,
    and how many videos were `generated` now and `kept` from before. A surround-view model adds its `nuscenes` tables.
    """
    ranks, maker = join_ranks(config.torch_device), (_SurroundVideos if config.is_surround else _WanVideos)(config)
    settings = maker.settings | {"seed": config.seed, "prompt": config.prompt}
    folder = VideoFolder(Path(config.output).expanduser(), settings)
    jobs = ranks.on_main(maker.plan)
    names = [plan.scenario.name for job in jobs for plan in job]
    with ExitStack() as held:
        waiting = ranks.on_main(lambda: _claim(folder, jobs, config.overwrite, held))
        if mine := ranks.share(waiting):
            maker.load()  # before anything is deleted, so that a model that fails to load costs no video
        stale = [plan.scenario.name for job in waiting for plan in job]
        ranks.on_main(lambda: folder.begin(stale))
        # Each video depends on its own job alone, so the number of ranks changes none.
        for plan, video, fps, record in progress(maker.videos(mine), "Generating", sum(map(len, mine))):
            folder.write(plan, video, round(fps, 3), record)
            say(f"Wrote {folder.video(plan.scenario.name)}")
        ranks.gather(None)
        indexes = {"coco": str(ranks.on_main(lambda: folder.write_coco(names)))}
        if config.is_surround:
            indexes["nuscenes"] = str(ranks.on_main(lambda: folder.write_nuscenes(jobs)))
    if others := sorted(set(folder.names()) - set(names)):
        say(f"{len(others)} videos of other scenarios, such as {folder.video(others[0])}, are left out of coco.json")
    return {
        "videos": [str(folder.video(name)) for name in names],
        "labels": [str(folder.labels(name)) for name in names],
        **indexes,
        "generated": len(stale),
        "kept": len(names) - len(stale),
    }


def _claim(folder: VideoFolder, jobs: list[Family], overwrite: bool, held: ExitStack) -> list[Family]:
    """Lock the folder, and return the jobs of which it lacks a finished video."""
    held.enter_context(locked(folder.path))
    folder.check([plan for job in jobs for plan in job], overwrite)
    waiting = [job for job in jobs if not all(map(folder.is_finished, job))]
    if kept := sum(map(len, jobs)) - sum(map(len, waiting)):
        say(f"Keeping {kept} finished videos")
    if again := len({plan.scenario.name for job in waiting for plan in job} & set(folder.names())):
        say(f"Replacing {again} videos that were damaged, or made of another scenario, scene or setting")
    return waiting


class _WanVideos:
    """Each camera is a job of its own."""

    def __init__(self, config: GenerateConfig) -> None:
        config.refuse_surround_options()
        self.config, self.model = config, ChosenModel.of(config)
        require_conditions(self.model.source, config.reconstruction)
        if config.best_of > 1:
            require_reward(config.judge or self.model.judge, config.units)
        self.cases = config.at_size(_whole_clip(self.model.clip, config.frames))
        self.settings = _settings(config, self.model, self.cases.clip)

    def plan(self) -> list[Family]:
        plans = with_prompt(plan_cases(self.cases), self.config.prompt)
        _require_judgeable(self.config, plans)
        return [[plan] for plan in plans]

    def load(self) -> None:
        self.sampler = _load_sampler(self.config, self.model)

    def videos(self, jobs: Sequence[Family]) -> Iterator[Video]:
        for plan, case in stream_cases(self.cases, [plan for (plan,) in jobs]):
            name = case.scenario.name
            video, windows = self.sampler(case.condition, self.config.seed, name)
            record = {"scenario": scenario_record(plan), "windows": [asdict(window) for window in windows]}
            yield plan, video, case.fps, record | (label_record(name, case.labels) if case.labels else {})


class _SurroundVideos:
    """A scenario's cameras are one job."""

    def __init__(self, config: GenerateConfig) -> None:
        config.refuse(["best_of", "judge", "units", "completion", "reconstruction", "depth"], "Wan-VACE")
        model = ChosenSurround.of(config)
        self.model = replace(model, clip=replace(model.clip, frames=config.frames or model.clip.frames))
        self.config, self.settings = config, self.model.settings

    def plan(self) -> list[Family]:
        return self.model.plan(self.config.at_size(self.model.clip), self.config.prompt)

    def load(self) -> None:
        self.sampler = self.model.load(self.config)

    def videos(self, jobs: Sequence[Family]) -> Iterator[Video]:
        for family, setup in stream_families(jobs, self.model.clip, self.config.workers, self.model.setup):
            videos = draw(self.sampler, setup, (self.config.seed, family[0].family))
            for plan, video, labels in zip(family, videos, setup.labels, strict=True):
                record = label_record(plan.scenario.name, labels)
                if "boxes" in self.model.card.without:  # the model was not told where they are
                    record["frames"] = [frame | {"objects": []} for frame in record["frames"]]
                yield plan, video, setup.fps, {"scenario": scenario_record(plan) | {"prompt": setup.prompt}} | record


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
    """All that changes a video, apart from its scenario and the seed. Weights count by their content."""
    judge = config.judge or model.judge
    judged = {"judge": digest_of(find_judge(judge)), "units": config.units} if config.best_of > 1 else {}
    return {
        "model": digest_of(model.source),
        "adapter": model.adapter and digest_file(model.adapter),
        "clip": asdict(model.clip),
        "frames": whole.frames,
        "solver_steps": model.solver_steps,
        "completion": completion_digest(config.completion),
        "reconstruction": config.gaussians_digest(),
        "best_of": config.best_of,
    } | judged
