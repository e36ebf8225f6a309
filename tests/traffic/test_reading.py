import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.traffic.limits import Sentence
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.reading import Reading
from reindrive.traffic.words import TextEncoder


@pytest.fixture(scope="module")
def read():
    model = TrafficModel.load("nano")
    encoder = TextEncoder(model.sizes.encoder, torch.device("cpu"))
    return lambda text: "; ".join(map(str, Reading.of(Sentence.of(text), model, encoder).request.roles))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("the truck does not cut in", '"not cut in" says what does not happen'),
        ("The truck DOESN\N{RIGHT SINGLE QUOTATION MARK}T cut in", "does not happen"),
        ("a bus almost cuts in from the right", '"almost cuts in"'),
        ("a van fails to pull over", "does not happen"),
        ("a car turns left or right", "leaves open"),
        ("a truck cuts in, a car brakes and a pedestrian crosses", '"truck, car, pedestrian" are 3 actors'),
        ("a car cuts in and a Tesla turns left and a BMW reverses", "are 3 actors"),
        ("two cars cut in from the left", '"cars" is several'),
        ("a car and a truck cut in from the left", '"a car" does not read'),
        ("a car overtakes a bus", "second actor"),
        ("a truck cuts in and hits a pedestrian", '"hits a pedestrian"'),
        ("a car turns left and a moose crosses the road", "moose"),
        ("a motorcycle cuts in from the left", '"motorcycle" is no kind'),
        ("a car cuts in from the left and then turns right", "one manoeuvre"),
        ("a car changes lane to the left, then changes lane to the right", "one manoeuvre"),
        ("the car ahead brakes and then accelerates", "one manoeuvre"),
        ("a car brakes hard and then cuts in from the left", "one manoeuvre"),
        ("a truck turns left and brakes hard", '"brakes hard" does not fit'),
        ("a pedestrian crosses from the left and turns around", '"turns around"'),
        ("a car cuts in and rolls over", '"rolls over" is no manoeuvre'),
        ("a car cuts in and vanishes", '"vanishes" is no manoeuvre'),
        ("a car cuts in and hits the barrier", "other than the ego"),
        ("a car cuts in at 50 km/h", '"50 km/h" is a figure'),
        ("we turn left while a truck cuts in", '"we turn" is a manoeuvre of the ego'),
    ],
)
def test_what_a_scenario_would_lack_or_contradict_is_refused_with_its_words(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("a truck cuts in from the left and does not brake", "truck: cut_in, left"),
        ("a truck cuts in from the left without signalling, but there is no collision", "truck: cut_in, left"),
        ("a car runs a red light from the left, nearly hitting us", "car: cross, left"),
        ("the car ahead is not moving", "car: stand"),
        ("a taxi pulls over on the right", "car: pull_over, right"),
        ("a truck cuts in from the left. The truck then brakes.", "truck: cut_in, left, brake"),
        ("a car overtakes us on the left and cuts in", "car: cut_in, left"),
        ("the car in front of the ego turns left", "car: turn, left"),
        ("a man on a bike crosses from the left", "cyclist: cross, left"),
        (
            "a van cuts in from the left and brakes, and a cyclist crosses from the right",
            "van: cut_in, left, brake; cyclist: cross, right",
        ),
    ],
)
def test_denials_of_the_default_and_several_clauses_are_read_right(read, text, roles):
    assert read(text) == roles


def test_looks_and_backdrop_are_named_as_left_out():
    sentence = Sentence.of("a red car turns left while a child steps out from behind a parked van")
    assert sentence.left_out == ["red", "from behind a parked van"]
