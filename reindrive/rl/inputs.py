"""The preflight: check all that a run needs before any model loads, and report all problems together."""

from dataclasses import dataclass, replace
from functools import partial

from reindrive.completion import completion_digest
from reindrive.config.errors import Problems, UserError
from reindrive.config.files import digest_of
from reindrive.config.hub import require_hub_file
from reindrive.config.ranks import join_ranks
from reindrive.config.seeds import digest
from reindrive.data_builders.cases import Case, build_cases, load_scenarios
from reindrive.generators.sizes import TRAINED_BYTES, ModelSizes
from reindrive.generators.wan import find_model, require_conditions
from reindrive.logs import scene_digest
from reindrive.metrics import true_error
from reindrive.perception.detectors import require_detector
from reindrive.render.units import Units
from reindrive.reward.compose import own_rewards
from reindrive.reward.judge import find_judge, require_access
from reindrive.reward.pairwise import RewardConfig
from reindrive.rl.config import RlConfig
from reindrive.scene.scenarios import Scenario
from reindrive.scene.scene import SYNTHETIC
from reindrive.training import Run

FEW_SCENES = 4
"""Rendering is the one slow check. A run that has failed another renders only so many scenes, for a whole list."""


@dataclass(frozen=True)
class Inputs:
    run: Run
    model: str
    training: list[Case]
    held_out: list[Case]


def check_inputs(config: RlConfig) -> Inputs:
    problems, digests, sizes = Problems(), {}, None
    scenarios: dict[str, Scenario] = {}
    problems.messages += _size_problems(config, join_ranks(config.torch_device).count)
    with problems.at():
        model = find_model(config.model)
        digests["model"], sizes = digest_of(model), ModelSizes.of(model)
        require_conditions(model, config.reconstruction)
    with problems.at():
        digests["judge"] = digest_of(find_judge(config.judge))
        require_access(config.judge)
    if config.reward.units != "scene":
        with problems.at():
            require_detector(config.reward.units)
    with problems.at():
        digests["completion"] = completion_digest(config.completion)
    if config.reconstruction:
        with problems.at():
            digests["reconstruction"] = str(config.gaussians_digest())
    with problems.at():
        own_rewards(config.reward)
    with problems.at():
        scenarios = load_scenarios(config)
        contents = []
        for place, scenario in scenarios.items():
            with problems.at(place):
                contents.append(_by_content(scenario))
        digests["scenarios"] = digest(contents)
        if all(scenario.held_out for scenario in scenarios.values()):
            raise UserError(f"every scenario in {config.scenarios} is held out; leave at least one to train on.")
        if any(scenario.scene.startswith(SYNTHETIC) for scenario in scenarios.values()):
            require_hub_file(f"timm/{true_error.NETWORK}", "model.safetensors")
    with problems.at():
        run = Run(config, digests)
        if sizes:
            # Beside each checkpoint's weights and moments lies the old policy, and there are two exported adapters.
            weights = sizes.lora_per_rank * config.lora.rank
            run.require_space((TRAINED_BYTES + 4) * weights, other_bytes=8 * weights)
    if sizes:
        with problems.at():
            sizes.require_own_settings(config, "freegen-full" if config.reconstruction else "full")
            sizes.require_fit(config.clip)
        with problems.at():
            sizes.require_rank(config.lora)
    if not problems.messages or len({scenario.scene for scenario in scenarios.values()}) <= FEW_SCENES:
        with problems.at():
            cases = build_cases(config, with_truth=True, check=partial(_require_vehicle, config.reward))
    problems.raise_any()
    training, held_out = ([case for case in cases if case.scenario.held_out == held] for held in (False, True))
    if config.scenes and held_out:
        training, held_out = _on_separate_scenes(training, held_out)
    return Inputs(run, model, training, held_out)


def _on_separate_scenes(training: list[Case], held_out: list[Case]) -> tuple[list[Case], list[Case]]:
    """`scenes` puts every scenario on every scene, where a held-out one could repeat one that is trained on."""
    scenes = list(dict.fromkeys(case.scenario.source for case in held_out))
    held = set(scenes[-max(len(scenes) // 4, 1) :])
    if not (training := [case for case in training if case.scenario.source not in held]):
        raise UserError("the set has held-out scenarios, which need a scene of their own; give --scenes at least two.")
    return training, [case for case in held_out if case.scenario.source in held]


def _by_content(scenario: Scenario) -> Scenario:
    if scenario.scene:
        return replace(scenario, scene=scene_digest(scenario.scene))
    return replace(scenario, condition=digest_of(scenario.condition), reference=digest_of(scenario.reference))


def _size_problems(config: RlConfig, ranks: int) -> list[str]:
    samples, found = config.group * config.groups_per_step, []
    if config.group < 2:
        found.append(
            f"group is {config.group}, but videos are ranked against each other; use 2 or more. "
            "To save memory, lower micro_batch instead."
        )
    elif samples < ranks:
        found.append(f"a step has {samples} samples for {ranks} ranks; raise groups_per_step, or start fewer ranks.")
    if config.nft.timesteps > config.solver_steps:
        found.append(f"nft.timesteps is {config.nft.timesteps}; use at most solver_steps, {config.solver_steps}.")
    return found


def _require_vehicle(reward: RewardConfig, case: Case) -> None:
    if not case.condition.actor_ids:
        if reward.units == "scene":
            what = "a condition video" if case.labels is None else "its scene"
            raise UserError(f"{what} has no boxes; give --reward.units a detector, such as facebook/detr-resnet-50.")
        return
    min_size_px = reward.min_size_px
    if not len(Units.from_scene(case.condition, min_size_px)):
        raise UserError(
            f"no vehicle of at least {min_size_px:g} px is visible, so there is nothing to judge; "
            "change start, camera or the edits, or raise the clip's size."
        )
