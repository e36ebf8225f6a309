"""A condition that the user made: a video and a reference image in place of a scene."""

import torch

from reindrive.config.errors import UserError
from reindrive.media import fit_image
from reindrive.media.alignment import FOLDER_FPS
from reindrive.media.footage import Footage
from reindrive.render import Condition
from reindrive.scene import Clip
from reindrive.scene.scenarios import Scenario


def supplied_condition(scenario: Scenario, clip: Clip) -> tuple[Condition, float]:
    """The condition, fitted to the clip's size, and its frame rate. It has no actors."""
    start = scenario.start if isinstance(scenario.start, int) else 0
    video = Footage.open(scenario.condition)
    if start + clip.frames > len(video):
        raise UserError(
            f"the clip needs frames {start} to {start + clip.frames - 1}, but {scenario.condition} has 0 to "
            f"{len(video) - 1}; change start or lower clip.frames."
        )
    frames = video.read(range(start, start + clip.frames))
    (reference,) = Footage.open(scenario.reference).read([0])
    condition = Condition(
        control=torch.stack([fit_image(frame, clip.height, clip.width) for frame in frames])[None],
        reference=fit_image(reference, clip.height, clip.width)[None],
        prompt=scenario.prompt,
        boxes=torch.zeros(1, clip.frames, 0, 4),
        actor_ids=(),
        is_vehicle=torch.zeros(0, dtype=torch.bool),
    )
    return condition, FOLDER_FPS if video.images or not video.interval_s else 1 / video.interval_s
