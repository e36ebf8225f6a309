"""A planned scenario's edited scene, at the scene's own pace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reindrive.data_builders.cases import Plan
from reindrive.logs import open_scene
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.edits import TimeLapse, apply_edits
from reindrive.scene.scenarios import Scenario


@dataclass(frozen=True, eq=False)
class Played:
    recorded: Scene
    edited: Scene
    frames: range
    """Those that the clip spans, with any that a time-lapse skips."""

    @staticmethod
    def of(scene: Scene, scenario: Scenario, clip: Clip) -> "Played":
        shot = Shot.of(scene, clip, int(scenario.start), next(iter(scenario.cameras), None))
        lapses = [edit.last_frame(edit.stage(scene, shot)) for edit in scenario.edits if isinstance(edit, TimeLapse)]
        edited = apply_edits(scene, shot, [edit for edit in scenario.edits if not isinstance(edit, TimeLapse)])
        return Played(scene, edited, range(shot.frames[0], max(lapses, default=shot.frames[-1]) + 1))

    def edited_vehicles(self) -> list[str]:
        """Those that an edit moved or added."""
        before, window = {actor.id: actor for actor in self.recorded.actors}, self.frames
        return [
            actor.id
            for actor in self.edited.actors
            if actor.is_vehicle
            and actor.present[window].any()
            and not (
                actor.id in before
                and actor.world_from_box[window].allclose(before[actor.id].world_from_box[window], atol=0.01)
            )
        ]


def play(plans: Sequence[Plan], clip: Clip) -> Iterator[tuple[Plan, Played]]:
    """Scene by scene, opening each once."""
    for source in dict.fromkeys(plan.scenario.scene for plan in plans if plan.scenario.scene):
        scene = open_scene(source)
        yield from ((plan, Played.of(scene, plan.scenario, clip)) for plan in plans if plan.scenario.scene == source)
