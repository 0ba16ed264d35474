"""Who regains an ID after leaving the picture, and who must not."""

import numpy as np
import pytest

from motserve import Tracker, TrackerSettings
from tests.support.scenes import box, id_by_row, ids_in, play

FPS, WIDTH = 10, 640
LOOKS = np.eye(8)


class Camera:
    """Plays walks to a tracker. Objects of one look are alike, by embeddings or to `compare_pairs`."""

    def __init__(self, by, **settings):
        self.tracker = Tracker("motdt" if by == "motdt" else "adaptive", (WIDTH, 480), TrackerSettings(**settings))
        self.by, self.time, self.looks, self.results = by, 0.0, {}, []

    def step(self, objects):
        """`objects` are (left, look). Return each one's ID, if it has one."""
        boxes = np.array([box(left) for left, _ in objects]).reshape(-1, 4).clip(0, WIDTH)
        looks = np.array([look for _, look in objects], int)

        def compare_pairs(ids, rows):
            return np.where([self.looks[each] for each in ids] == looks[rows], 0.9, 0.1)

        helper = {"compare_pairs": compare_pairs} if self.by == "pixels" else {"embeddings": LOOKS[looks]}
        self.results.append(self.tracker.update(boxes, [0.9] * len(boxes), self.time, **helper))
        self.time += 1 / FPS
        ids = id_by_row(self.results[-1])
        self.looks |= {track_id: looks[row] for row, track_id in ids.items()}
        return ids

    def walk(self, start, end, look, others=()):
        """Return the walker's IDs."""
        lefts = np.arange(start, end, 15 if end > start else -15)
        return {self.step([(left, look), *others]).get(0) for left in lefts} - {None}

    def wait(self, seconds, others=()):
        for _ in range(round(seconds * FPS)):
            self.step(others)

    def joined(self, field):
        return np.concatenate([getattr(tracks, field) for tracks in self.results]).tolist()


@pytest.fixture(params=["pixels", "embeddings", "motdt"])
def by(request):
    return request.param


@pytest.mark.parametrize(
    ("away", "settings", "look", "expected"),
    [(4, {}, 0, 1), (4, {}, 1, 2), (60, {}, 0, 2), (60, {"max_recall_seconds": 120}, 0, 1)],
)
def test_t43_someone_who_walks_out_and_returns_in_time_regains_the_id(by, away, settings, look, expected):
    camera = Camera(by, **settings)
    assert camera.walk(400, 630, 0) == {1}
    camera.wait(away)
    assert camera.walk(625, 400, look) == {expected}
    assert camera.joined("returned_ids") == [1] * (expected == 1)
    assert camera.joined("earlier_ids") == [1, expected]
    camera.wait(settings.get("max_recall_seconds", 8) + 1)
    assert sorted(camera.joined("ended_ids")) == sorted({1, expected})


def test_one_who_was_only_hidden_carries_on_without_a_break_in_the_path(by):
    camera = Camera(by)
    camera.walk(100, 250, 0)
    camera.wait(3)
    assert camera.walk(400, 500, 0) == {1}
    assert (camera.joined("returned_ids"), camera.joined("earlier_ids")) == ([], [1])


def test_like_items_that_cross_one_at_a_time_are_each_new(by):
    camera = Camera(by, max_recall_seconds=60)
    for number in range(1, 6):
        assert camera.walk(-35, 630, 0) == {number}
        camera.wait(1)


@pytest.mark.parametrize(("team_look", "is_recalled"), [(0, False), (1, True)])
def test_one_of_a_team_in_the_same_kit_is_not_recalled(team_look, is_recalled):
    camera, team = Camera("pixels"), [(100, team_look), (200, team_look)]
    first = camera.walk(400, 630, 0, team)
    camera.wait(3, team)
    assert (camera.walk(625, 400, 0, team) == first) == is_recalled


@pytest.mark.parametrize(("others", "is_recalled"), [([], False), ([(300, 1)], True)])
def test_a_return_on_the_far_side_counts_once_strangers_are_known_to_differ(by, others, is_recalled):
    camera = Camera(by)
    first = camera.walk(400, 630, 0, others)
    camera.wait(3, others)
    assert (camera.walk(-35, 200, 0, others) == first) == is_recalled


def test_t41_a_change_of_light_does_not_outweigh_an_exact_position(association):
    tracker, seats = Tracker(association), [box(100 * place) for place in range(1, 5)]
    results = play(tracker, [seats] * 30, embeddings=LOOKS[:4]) + play(tracker, [[]] * 9, start=1.0)
    unlike = {"embeddings": LOOKS[4:], "compare_pairs": lambda ids, rows: np.zeros(len(ids))}
    results += play(tracker, [seats] * 30, score=0.6, start=1.3, **unlike)
    assert ids_in(results) == set(results[-1].ids) == {1, 2, 3, 4}
