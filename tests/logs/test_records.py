"""Seeded properties of the TFRecord parser. The files that TensorFlow itself wrote are read in test_waymo.py."""

import random
import struct
from contextlib import suppress
from itertools import accumulate

import pytest

from reindrive.config.errors import UserError
from reindrive.logs.waymo.messages import Frame
from reindrive.logs.waymo.records import checksum, read_records

SEEDS = range(200)


def header(length):
    return struct.pack("<QI", length, checksum(struct.pack("<Q", length)))


def record(payload):
    return header(len(payload)) + payload + struct.pack("<I", checksum(payload))


def drawn(seed):
    rng = random.Random(seed)
    payloads = [rng.randbytes(rng.choice([0, 1, 12, 255, 256, 5000])) for _ in range(rng.randint(1, 5))]
    return rng, payloads, b"".join(map(record, payloads)), list(accumulate(16 + len(p) for p in payloads))


@pytest.fixture
def parse(tmp_path):
    def run(content):
        (tmp_path / "log.tfrecord").write_bytes(content)
        return list(read_records(tmp_path / "log.tfrecord"))

    return run


def test_any_payloads_come_back_with_their_offsets(parse):
    for _, payloads, content, _ in map(drawn, SEEDS):
        found = parse(content)
        assert [payload for _, payload in found] == payloads
        assert all(content[offset : offset + len(payload)] == payload for offset, payload in found)


def test_any_flipped_bit_is_caught_in_its_own_record(parse):
    for rng, _, content, ends in map(drawn, SEEDS):
        for place in (rng.randrange(len(content)), rng.randrange(16), len(content) - rng.randint(1, 4)):
            damaged = bytearray(content)
            damaged[place] ^= 1 << rng.randrange(8)
            with pytest.raises(UserError, match=rf"log.tfrecord: record {sum(end <= place for end in ends)},"):
                parse(damaged)


def test_any_cut_within_a_record_is_caught(parse):
    for rng, payloads, content, ends in map(drawn, SEEDS):
        for kept in (rng.randint(1, len(content)), rng.choice(ends) - rng.randrange(16)):
            if kept in ends:
                assert [payload for _, payload in parse(content[:kept])] == payloads[: ends.index(kept) + 1]
            else:
                with pytest.raises(UserError, match=rf"record {sum(end < kept for end in ends)},.* cut short"):
                    parse(content[:kept])


def test_a_length_beyond_the_file_is_refused_before_it_is_allocated(parse):
    with pytest.raises(UserError, match="cut short"):
        parse(header(2**62) + bytes(100))


def test_a_frame_that_was_damaged_before_its_checksum_never_gives_a_traceback(waymo, unfused):
    path = waymo / "far.tfrecord"
    frame = Frame.FromString(next(read_records(path))[1])
    frame.DiscardUnknownFields()
    payload, survived = frame.SerializeToString(), 0
    for rng in map(random.Random, SEEDS):
        # Calibrations, poses and the tags between fields are mostly at the start.
        place = rng.randrange(rng.choice([1400, len(payload)]))
        path.write_bytes(record(payload[:place] + rng.randbytes(rng.choice([0, 1, 1, 1])) + payload[place + 1 :]))
        with suppress(UserError):
            scene, sweeps = unfused(path)
            assert scene.world_from_ego.isfinite().all() and all(points.isfinite().all() for points in sweeps.values())
            survived += 1
    assert 0 < survived < len(SEEDS)
