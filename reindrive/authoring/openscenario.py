"""A played scenario as an OpenSCENARIO 1.2 document."""

import warnings
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from reindrive.authoring.real_time import Played
from reindrive.scene.edits.motion import ego_actor
from reindrive.scene.newcomers import BUNDLED, AddedActor
from reindrive.scene.scenarios import Scenario
from reindrive.scene.scene import Actor
from reindrive.scene.xosc import AUTHOR
from reindrive.traffic.site import ego_centre_m
from reindrive.traffic.surroundings import EGO_SIZE_M

REAR_AXLE = 0.3
"""Behind the centre, as a share of the length. OpenSCENARIO places a vehicle by the road under its rear axle."""
VEHICLES = {"car": "car", "van": "van", "truck": "truck", "bus": "bus", "tram": "tram", "cyclist": "bicycle"}


def document(scenario: Scenario, played: Played) -> bytes:
    from scenariogeneration import xosc

    scene, frames = played.edited, played.frames
    times_s = (scene.times_s[frames] - scene.times_s[frames[0]]).double().numpy().round(6)
    ego = replace(ego_actor(scene), id="Ego", size_m=torch.tensor([*EGO_SIZE_M, 1.5]))
    entities, init, act = xosc.Entities(), xosc.Init(), xosc.Act("act", _at(xosc, 0))
    for actor in (ego, *(actor for actor in scene.actors if actor.present[frames].any())):
        length, _, height = actor.size_m.tolist()
        ahead_m = ego_centre_m(scene) if actor is ego else REAR_AXLE * length * (actor.category in VEHICLES)
        centre = np.array([ahead_m, 0, height / 2]).round(4)
        positions = [xosc.WorldPosition(*row) for row in _rows(actor, frames, centre * (actor is not ego))]
        entities.add_scenario_object(actor.id, _body(xosc, actor, centre.tolist()))
        init.add_init_action(actor.id, xosc.TeleportAction(positions[0]))
        trajectory = xosc.Trajectory(f"{actor.id} trajectory", False)
        trajectory.add_shape(xosc.Polyline(times_s.tolist(), positions))
        timing = (xosc.ReferenceContext.absolute, 1, 0)
        actions = [(0.0, xosc.FollowTrajectoryAction(trajectory, xosc.FollowingMode.position, *timing))]
        present = actor.present[frames].numpy()
        for step in np.flatnonzero(np.diff(present, prepend=True)):
            actions.append((float(times_s[step]), xosc.VisibilityAction(*[bool(present[step])] * 3)))
        act.add_maneuver_group(_group(xosc, actor.id, actions))
    board = xosc.StoryBoard(init, _at(xosc, float(times_s[-1]), "stop"))
    board.add_act(act)
    parts = (xosc.ParameterDeclarations(), entities, board, xosc.RoadNetwork(), xosc.Catalog())
    description = "".join(c for c in f"Scenario {scenario.name}: {scenario.prompt}" if c.isprintable())
    root = xosc.Scenario(description, AUTHOR, *parts, osc_minor_version=2).get_element()
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _rows(actor: Actor, frames: range, centre: np.ndarray) -> list[list[float]]:
    """x, y, z, heading, pitch and roll of the reference point. While absent it waits where it was last or is next."""
    seen = actor.present[frames].nonzero()[:, 0]
    nearest = seen[(torch.arange(len(frames))[:, None] - seen).abs().argmin(1)]
    poses = actor.world_from_box[frames][nearest].double().numpy()
    with warnings.catch_warnings(action="ignore"):  # at a pitch of 90 degrees any of the equal answers will do
        angles = Rotation.from_matrix(poses[:, :3, :3]).as_euler("ZYX")
    return np.c_[(poses[:, :3, 3] - poses[:, :3, :3] @ centre).round(4), angles.round(5)].tolist()


def _body(xosc: Any, actor: Actor, centre: list[float]) -> Any:
    length, width, height = (round(side, 4) for side in actor.size_m.tolist())
    box = xosc.BoundingBox(width, length, height, *centre)
    if actor.category in VEHICLES:
        axles = (
            xosc.Axle(steer, 0.7, round(0.85 * width, 2), round(x, 2), 0.35)
            for steer, x in ((0.6, 0.6 * length), (0, 0))
        )
        body = xosc.Vehicle(
            actor.category, getattr(xosc.VehicleCategory, VEHICLES[actor.category]), box, *axles, 70, 10, 10
        )
    elif actor.category == "pedestrian":
        body = xosc.Pedestrian(actor.category, 75, xosc.PedestrianCategory.pedestrian, box)
    else:
        body = xosc.MiscObject(actor.category, 100, xosc.MiscObjectCategory.obstacle, box)
    if isinstance(actor, AddedActor):
        body.add_property("like", actor.original or BUNDLED)
    return body


def _group(xosc: Any, name: str, actions: list[tuple[float, Any]]) -> Any:
    group, manoeuvre = xosc.ManeuverGroup(f"{name} group"), xosc.Maneuver(f"{name} manoeuvre")
    for number, (time_s, action) in enumerate(actions):
        event = xosc.Event(f"{name} event {number}", xosc.Priority.parallel)
        event.add_action(f"{name} action {number}", action)
        event.add_trigger(_at(xosc, time_s))
        manoeuvre.add_event(event)
    group.add_actor(name)
    group.add_maneuver(manoeuvre)
    return group


def _at(xosc: Any, time_s: float, point: str = "start") -> Any:
    condition = xosc.SimulationTimeCondition(time_s, xosc.Rule.greaterOrEqual)
    return xosc.ValueTrigger(point, 0, xosc.ConditionEdge.none, condition, point)
