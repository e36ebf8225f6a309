"""What a log must hold for a surround-view model."""

from collections.abc import Collection, Sequence

from reindrive.config.errors import Problems, UserError, unknown
from reindrive.logs import open_outline
from reindrive.scene import Clip, Scene
from reindrive.scene.rig import Rig
from reindrive.scene.scene import SYNTHETIC

LACKS = {"boxes": "boxes", "map": "map", "lidar": "LiDAR points"}
"""What a layout may be made without."""
WITHOUT_HELP = "For a surround-view model: leave any of boxes, map and lidar out of the layout. A log may then lack it."


def lacks_named(words: Sequence[str]) -> tuple[str, ...]:
    if strange := [word for word in words if word.lower() not in LACKS]:
        raise UserError(unknown("value of without", strange[0], LACKS))
    return tuple(name for name in LACKS if name in map(str.lower, words))


def require_contents(scene: Scene, source: str, needs: Collection[str], method: str) -> None:
    if not scene.cameras:
        raise UserError(f"{source} has no camera images, so there are no cameras to draw; give a log that has them.")
    absent = {*scene.missing, *(() if scene.map_lines or any(scene.map_areas.values()) else ["map"])}
    if lacking := [name for name in needs if name in absent]:
        raise UserError(
            f"{source} has no {' and no '.join(LACKS[name] for name in lacking)}, which {method} reads. Give a log "
            f"that has this, or add `--without {' '.join(lacking)}` to leave those channels empty."
        )


def common_rig(sources: Sequence[str], clip: Clip, needs: Collection[str], method: str) -> Rig:
    """The scenes' one rig, having named all those that cannot be trained on."""
    rigs: dict[str, Rig] = {}
    # Synthetic scenes of one variant differ in nothing that matters here.
    kinds = {source.partition("+")[2] if source.startswith(SYNTHETIC) else source: source for source in sources}
    problems = Problems()
    for source in kinds.values():
        with problems.at():
            require_contents(scene := open_outline(source), source, needs, method)
            if scene.frames < clip.frames:
                raise UserError(f"{source} has {scene.frames} frames; leave it out, or lower clip.frames.")
            rigs[source] = Rig.of(camera.fitted(clip.height, clip.width) for camera in scene.cameras.values())
            if rigs[source].neighbours != (first := next(iter(rigs.items())))[1].neighbours:
                raise UserError(f"{source} has another set of cameras than {first[0]}; train on one rig at a time.")
    problems.raise_any()
    return next(iter(rigs.values()))
