"""The trajectories of an OpenSCENARIO file. Whatever would need a road network or a simulator is refused by name."""

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from numpy.typing import NDArray

from reindrive.config.errors import UserError, reading
from reindrive.config.seeds import digest

AUTHOR = "reindrive"
MAX_BYTES, MAX_ENTITIES, MAX_METRES = 50_000_000, 1000, 1e8
DEFAULT_CENTRE_M = (1.4, 0.0, 0.75)
"""Of a car's box, from the middle of its rear axle, which is the point that positions give."""
CATEGORIES = {"van": "van", "truck": "truck", "semitrailer": "truck", "trailer": "truck", "bus": "bus"}
CATEGORIES |= {"train": "bus", "tram": "bus", "bicycle": "cyclist", "motorbike": "cyclist"}
WITHOUT_MOTION = {"ControllerAction", "ActivateControllerAction", "AppearanceAction"}
OPERATORS: dict[type, Callable[..., float]] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
OPERATORS |= {ast.Div: operator.truediv, ast.Mod: math.fmod, ast.USub: operator.neg}
TIMED, TIME_RULES = "SimulationTimeCondition", ("greaterThan", "greaterOrEqual", "equalTo")
FIX = "Only polylines of WorldPosition are read, with an initial position and speed, on simulation-time triggers."


@dataclass(eq=False)
class Entity:
    name: str
    category: str = "car"
    centre_m: tuple[float, ...] = DEFAULT_CENTRE_M
    like: str | None = None
    """In a file that we wrote, the recorded actor whose shape it has."""
    speed_mps: float = 0.0
    start: list[float] | None = None
    rows: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 7)))
    """Time, x, y, z, heading, pitch and roll."""
    visibility: list[tuple[float, bool]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Xosc:
    entities: list[Entity]
    ours: bool
    """Written by `reindrive export`, so in a scene's own coordinates."""
    fingerprint: str


def read_xosc(file: str) -> Xosc:
    with reading(file, "Give the path of an .xosc file, relative to the scenario file."):
        status = Path(file).stat()
    if status.st_size > MAX_BYTES:
        raise UserError(f"{file} is over {MAX_BYTES // 10**6} MB; split it, or thin out its vertices.")
    return _read(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _read(file: str, *version: int) -> Xosc:
    from defusedxml.ElementTree import fromstring

    with reading(file, "Give well-formed OpenSCENARIO XML, without a DOCTYPE.", ParseError, LookupError):
        root = fromstring((content := Path(file).read_bytes()).lstrip(), forbid_dtd=True)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    with reading(file, FIX, ArithmeticError, SyntaxError, RecursionError):
        entities = _Reader(root).entities()
    return Xosc(entities, root.find(f"FileHeader[@author='{AUTHOR}']") is not None, digest(content))


class _Reader:
    """Its ValueErrors become messages that name the file."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self.parameters = {
            found.get("name", "").removeprefix("$"): found.get("value", "")
            for found in root.iter("ParameterDeclaration")
        }

    def entities(self) -> list[Entity]:
        listed = self.root.findall("Entities/ScenarioObject")
        if not 0 < len(listed) <= MAX_ENTITIES:
            raise ValueError(f"it has {len(listed)} ScenarioObject entities, where 1 to {MAX_ENTITIES} are needed")
        named = {entity.name: entity for entity in map(self._entity, listed)}
        if len({name.lower() for name in named}) < len(listed):
            raise ValueError("two entities have one name")
        for position in self.root.iterfind(".//Vertex/Position"):
            self._place(position)
        actions = [(0.0, own, action) for own in self.root.iterfind(".//Init/Actions/Private") for action in own]
        for act in self.root.iter("Act"):
            for group in act.iter("ManeuverGroup"):
                if group.find("CatalogReference") is not None:
                    raise ValueError("it takes a manoeuvre from a CatalogReference")
                for event, own in ((e, o) for e in group.iter("Event") for o in group.iterfind("Actors/EntityRef")):
                    moves = event.findall("Action/PrivateAction")
                    actions += [(max(self._time_s(act), self._time_s(event)), own, action) for action in moves]
        # Speeds go first, since a polyline without times is driven at the initial one.
        for time_s, own, action in sorted(actions, key=lambda row: (row[0], row[2].find(".//Trajectory") is not None)):
            self._act(named[self._text(own, "entityRef")], action, time_s)
        return [self._finished(entity) for entity in named.values()]

    def _entity(self, element: Element) -> Entity:
        """A catalogue is not opened, so its entry is a default car, or a pedestrian if the catalogue is of those."""
        entity, body = Entity(self._text(element, "name")), _child(element)
        if body.tag == "Pedestrian" or "pedestrian" in body.get("catalogName", "").lower():
            entity.category, entity.centre_m = "pedestrian", (0.0, 0.0, 0.9)
        elif body.tag == "Vehicle":
            entity.category = CATEGORIES.get(self._text(body, "vehicleCategory"), "car")
        elif body.tag == "MiscObject":
            entity.category = "other"
        if (centre := body.find("BoundingBox/Center")) is not None:
            entity.centre_m = tuple(self._number(centre, axis) for axis in "xyz")
        entity.like = next((own.get("value") for own in body.iterfind("Properties/Property[@name='like']")), None)
        return entity

    def _act(self, entity: Entity, action: Element, time_s: float) -> None:
        kind = _child(action)
        kind = _child(kind) if kind.tag in ("RoutingAction", "LongitudinalAction", "LateralAction") else kind
        target, step = kind.find(".//AbsoluteTargetSpeed"), kind.find("SpeedActionDynamics[@dynamicsShape='step']")
        if kind.tag == "FollowTrajectoryAction":
            rows = self._polyline(entity, kind, time_s)
            entity.rows = np.r_[entity.rows[entity.rows[:, 0] < rows[0, 0]], rows]
        elif kind.tag == "VisibilityAction":
            entity.visibility.append((time_s, self._text(kind, "graphics").lower() in ("true", "1")))
        elif kind.tag == "TeleportAction" and not time_s:
            entity.start = self._place(_child(kind))
        elif target is not None and step is not None and not time_s:
            entity.speed_mps = self._number(target, "value")
        elif kind.tag not in WITHOUT_MOTION:
            raise ValueError(f"'{entity.name}' has a {kind.tag}")

    def _polyline(self, entity: Entity, action: Element, time_s: float) -> NDArray[np.float64]:
        shape = action.find(".//Shape")
        if (kind := "CatalogReference" if shape is None else _child(shape).tag) != "Polyline":
            raise ValueError(f"the trajectory of '{entity.name}' is a {kind}")
        if self._number(action, "initialDistanceOffset", 0):
            raise ValueError(f"the trajectory of '{entity.name}' has an initialDistanceOffset")
        if any(own.get("closed") in ("true", "1") for own in action.iter("Trajectory")):
            raise ValueError(f"the trajectory of '{entity.name}' is closed, so it loops")
        if len(vertices := action.findall(".//Vertex")) < 2:
            raise ValueError(f"the polyline of '{entity.name}' has fewer than two vertices")
        places, timing = np.array([self._place(_child(vertex)) for vertex in vertices]), action.find(".//Timing")
        timed = [("time" in vertex.attrib) for vertex in vertices]
        if all(timed) and (timing is not None or not entity.speed_mps):
            times = np.array([self._number(vertex, "time") for vertex in vertices])
            if timing is not None:
                times = times * self._number(timing, "scale", 1) + self._number(timing, "offset", 0)
            times += 0 if timing is not None and timing.get("domainAbsoluteRelative") == "absolute" else time_s
        elif entity.speed_mps > 0 and (timing is None or not any(timed)):
            steps = np.linalg.norm(np.diff(places[:, :2], axis=0), axis=1)
            places, times = (
                places[np.r_[True, steps > 0]],
                time_s + np.r_[0, steps[steps > 0].cumsum()] / entity.speed_mps,
            )
        else:
            raise ValueError(f"'{entity.name}' needs a time on every vertex, or on none and an initial speed above 0")
        if len(times) < 2 or (np.diff(times) <= 0).any():
            raise ValueError(f"each vertex of '{entity.name}' must come later than the one before")
        dx, dy = np.gradient(places[:, :2], axis=0).T
        moving = np.flatnonzero(np.hypot(dx, dy) > 1e-6)
        along = np.interp(times, times[moving], np.unwrap(np.arctan2(dy, dx)[moving])) if len(moving) else 0.0
        places[:, 3] = np.where(np.isnan(places[:, 3]), along, places[:, 3])
        return np.c_[times, places]

    def _finished(self, entity: Entity) -> Entity:
        """Before its trajectory, or without one, an entity goes straight on from its initial position."""
        first_s = entity.rows[0, 0] if len(entity.rows) else math.inf
        if entity.start is not None and first_s > 0:
            start, until_s = np.nan_to_num(entity.start), min(0.999 * first_s, 1000)
            ahead = until_s * entity.speed_mps * np.array([math.cos(start[3]), math.sin(start[3]), 0, 0, 0, 0])
            entity.rows = np.r_[[np.r_[0, start], np.r_[until_s, start + ahead]], entity.rows]
        if not len(entity.rows):
            raise ValueError(f"'{entity.name}' has neither a position nor a trajectory")
        return entity

    def _place(self, position: Element) -> list[float]:
        if (place := _child(position)).tag != "WorldPosition":
            raise ValueError(f"it uses {place.tag}, which needs a road network or a simulator")
        optional = [self._number(place, key, default) for key, default in zip("zhpr", (0, math.nan, 0, 0), strict=True)]
        return [self._number(place, "x"), self._number(place, "y"), *optional]

    def _time_s(self, element: Element) -> float:
        """A trigger fires when all the conditions of any one of its groups hold."""
        name, groups = element.get("name"), element.iterfind("StartTrigger/ConditionGroup")
        return min((max((self._holds_s(name, own) for own in group), default=0.0) for group in groups), default=0.0)

    def _holds_s(self, name: str | None, condition: Element) -> float:
        kind = _child(condition)
        if (test := _child(kind if (own := kind.find("EntityCondition")) is None else own)).tag != TIMED:
            raise ValueError(f"'{name}' starts on a {test.tag}")
        if (rule := self._text(test, "rule")) not in TIME_RULES:
            raise ValueError(f"'{name}' starts on a {TIMED} with the rule {rule}")
        return max(self._number(test, "value"), 0) + self._number(condition, "delay", 0)

    def _text(self, element: Element, key: str) -> str:
        if (text := element.get(key)) is None:
            raise ValueError(f"a {element.tag} lacks its {key}")
        return self.parameters.get(text[1:], text) if text.startswith("$") else text

    def _number(self, element: Element, key: str, default: float | None = None) -> float:
        if default is not None and key not in element.attrib:
            return default
        if not abs(value := self._value(self._text(element, key))) < MAX_METRES:
            raise ValueError(f"the {key} of a {element.tag} is {value}")
        return value

    def _value(self, text: str, depth: int = 0) -> float:
        """A number, a parameter, or arithmetic on those."""
        if not (text := text.strip()).startswith("$"):
            return float(text)
        if len(text) > 200 or depth > 3:
            raise ValueError(f"the expression {text[:40]} is too long, or its parameters are nested too deeply")

        def worked_out(node: Any) -> float:
            if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
                return float(node.value)
            if isinstance(node, ast.Name) and node.id in self.parameters:
                return self._value(self.parameters[node.id], depth + 1)
            if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in OPERATORS:
                sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.operand,)
                return OPERATORS[type(node.op)](*map(worked_out, sides))
            raise ValueError(f"{text} holds more than declared parameters, numbers and + - * / %")

        return worked_out(ast.parse(text.replace("$", "").strip("{} "), mode="eval").body)


def _child(element: Element) -> Element:
    if not len(element):
        raise ValueError(f"a {element.tag} is empty")
    return element[0]
