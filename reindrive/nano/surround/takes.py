"""The study's data: synthetic streets with their layouts, true images and boxes, as plain stacked tensors."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.files import staged
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import seeded
from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.logs.synthetic import FRAMES, read_unswept
from reindrive.metrics.agreement import Places
from reindrive.nano.surround.probes import KINDS, Boxes
from reindrive.render.layout import Layout
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.clip import Unsuitable
from reindrive.scene.edits import Shift, apply_edits
from reindrive.scene.rig import Rig
from reindrive.scene.selection import select_actor

Takes = dict[str, Tensor]
"""Each tensor leads with the axis of takes."""
CLIP, STILL = Clip(frames=5), Clip(frames=1)
MOST_ACTORS, PAIRS = 28, 4096
MIN_HEIGHT_PX, MIN_VISIBLE_SHARE = 6, 0.5
MOVE_M = 3.2


def cached(file: Path, make: Callable[[int], list[Takes]], seeds: range, workers: int | None) -> Takes:
    if not file.exists():
        takes = [take for own in progress(in_workers(make, seeds, workers), file.stem, len(seeds)) for take in own]
        with staged(file) as new:
            save_file({key: torch.stack([take[key] for take in takes]) for key in takes[0]}, new)
    return load_file(file)


def rig() -> Rig:
    return Rig.of(read_unswept("synthetic:0+ring").cameras.values())


def layout_of(takes: Takes, prefix: str = "") -> Layout:
    return Layout(*(takes[prefix + name] for name in ("planes", "ego_from_pixel", "previous_from_ego")))


def boxes_of(takes: Takes, frames: int | None = None) -> Boxes:
    """Of every image of the first `frames`."""
    return Boxes(*(takes[name][:, :frames].flatten(0, 2) for name in ("edges", "kinds", "scores")))


def held_out(seed: int) -> list[Takes]:
    """A clip, its first frame by night, and that frame with the nearest vehicle moved a lane aside."""
    scene = open_for_layout(f"synthetic:{seed}+ring")
    start = int(torch.randint(FRAMES - CLIP.frames + 1, (), generator=seeded("held out", seed)))
    staging = Staging.of(scene, CLIP, start)
    places, take = Places(scene, staging.shots, staging.renderings), _take(staging)
    for name, pairs in (("across_views", places.across_views()), ("across_frames", places.across_frames())):
        take[name] = pairs[torch.randint(len(pairs), (PAIRS,), generator=seeded(name, seed))]
    return [take | _moved(scene, start, take["edges"][0, 0])]


def stills(seed: int) -> list[Takes]:
    """Two frames, far apart."""
    scene = open_for_layout(f"synthetic:{seed}+ring")
    first = int(torch.randint(FRAMES // 2, (), generator=seeded("stills", seed)))
    return [_take(Staging.of(scene, STILL, start)) for start in (first, first + FRAMES // 2)]


def _take(staging: Staging) -> Takes:
    scene, labels = staging.scene, staging.labels
    edges, shares = (torch.stack([getattr(own, n) for own in labels], 1) for n in ("visible_boxes", "visible_shares"))
    kinds = torch.tensor([KINDS.index(a.category if a.category in KINDS else KINDS[0]) for a in scene.actors])
    wanted = (edges[..., 3] - edges[..., 1] >= MIN_HEIGHT_PX) & (shares >= MIN_VISIBLE_SHARE)
    boxes = {"edges": edges, "kinds": kinds.expand_as(shares), "scores": wanted.float()}
    spare = MOST_ACTORS - len(kinds)
    padded = {n: torch.cat([x, x.new_zeros(*x.shape[:2], spare, *x.shape[3:])], dim=2) for n, x in boxes.items()}
    night = replace(staging, scene=read_unswept(f"{scene.source}+night")).recorded(1)
    return vars(staging.layout) | padded | {"images": staging.recorded(), "night": night}


def _moved(scene: Scene, start: int, front_boxes: Tensor) -> Takes:
    """`moved_from` and `moved_to` are the vehicle's boxes in the front view, or zeros if there is none to move."""
    front, before, after = Shot.of(scene, STILL, start), torch.zeros(4), torch.zeros(4)
    try:
        name = select_actor(scene, front, "nearest")
    except Unsuitable:
        staging = Staging.of(scene, STILL, start)
    else:
        number = [actor.id for actor in scene.actors].index(name)
        box = scene.actors[number].world_from_box[start]
        # Toward the ego's lane and, for the vehicle that is in it, to the left.
        left_m = MOVE_M * float(box[1, 1].sign()) * (-1 if box[1, 3] > 1 else 1)
        staging = Staging.of(apply_edits(scene, front, [Shift(actor=name, left_m=left_m)]), STILL, start)
        before, after = front_boxes[number], staging.labels[0].visible_boxes[0, number]
    return {f"moved_{key}": value for key, value in (vars(staging.layout) | {"from": before, "to": after}).items()}
