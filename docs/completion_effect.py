"""The bundled generator's true error under each completion: python docs/completion_effect.py [SCENARIOS]

`reindrive evaluate` cuts vehicles by the outlines in the condition, which completion changes. Here the window is the
edited vehicle's projected 3D box, which is the same for all three.
"""

import sys
from collections import defaultdict
from functools import lru_cache
from statistics import fmean, stdev

import torch

from reindrive.completion import complete_vehicles
from reindrive.config.compute import Compute
from reindrive.generate.sampling import Sampler
from reindrive.generators.wan import WanVace
from reindrive.logs import open_scene
from reindrive.logs.synthetic import true_video
from reindrive.metrics.true_error import TrueError
from reindrive.render import Condition, render_points
from reindrive.render.units import Units
from reindrive.scene import Clip, Shot
from reindrive.scene.edits import apply_edits
from reindrive.scene.labels import inside_image, projected_boxes
from reindrive.scene.scenarios import read_scenarios
from reindrive.scene.shadows import without_shadows


@torch.no_grad()
def main(scenarios: str = "nano") -> None:
    compute, opened = Compute(), lru_cache(1)(open_scene)
    sampler = Sampler(WanVace.load("nano", compute), Clip.frames, solver_steps=4)
    error, scores = TrueError(compute.torch_device), defaultdict(lambda: defaultdict(list))
    for scenario in read_scenarios(scenarios).values():
        if not scenario.held_out or scenario.edits[0].actor == "ego":
            continue
        scene = opened(scenario.scene)
        shot = Shot.of(scene, Clip(), scenario.start)
        edited = without_shadows(scene, apply_edits(scene, shot, scenario.edits), shot)
        moved = [not a.world_from_box.equal(b.world_from_box) for a, b in zip(scene.actors, edited.actors, strict=True)]
        units = Units.from_boxes(inside_image(projected_boxes(edited, shot)[:, moved], shot.camera))
        truth = true_video(edited, shot)
        whole = Units.from_boxes(torch.tensor([0, 0, Clip.width, Clip.height]).expand(Clip.frames, 1, 4))
        for name in ("none", "mirror", "nano"):
            completed = complete_vehicles(edited, shot, name)
            video = sampler(Condition.of(completed, shot, render_points(completed, shot)), scenario.name)[0]
            scores["edited vehicle"][name].append(error.vehicles(video, truth, units))
            scores["whole frame"][name].append(error.vehicles(video, truth, whole))
    for region, by_name in scores.items():
        for name, values in by_name.items():
            gains = [value - base for value, base in zip(values, by_name["none"], strict=True)]
            change = f"{fmean(gains):+.4f} ± {stdev(gains) / len(gains) ** 0.5:.4f}"
            print(f"{region}, {name}: {fmean(values):.4f}; against none {change} over {len(values)} scenarios")


if __name__ == "__main__":
    main(*sys.argv[1:])
