"""A newcomer's first run. `.ci/newest` repeats it on the newest Python, with the newest of every dependency."""

import numpy as np

from motserve_client.sources import open_source
from motserve_engines.synthetic import DemoScene
from tests.support.footage import write_video
from tests.support.servers import run_motserve

FRAMES = 10


def test_the_default_model_tracks_and_renders_a_video(tmp_path):
    images = [DemoScene().frame(70 + number)[0] for number in range(FRAMES)]
    video, tracks, rendered = write_video(tmp_path / "clip.mp4", images), tmp_path / "tracks.txt", tmp_path / "seen.mp4"
    run_motserve("track", video, "--output", tracks, "--render", rendered, check=True)
    rows = np.loadtxt(tracks, delimiter=",", ndmin=2)
    assert np.count_nonzero(rows[:, 0] == FRAMES) >= 2
    seen = [frame.image for frame in open_source(rendered)]
    assert [image.shape for image in seen] == [images[0].shape] * FRAMES
    *_, plain = open_source(video)
    assert np.count_nonzero(np.abs(seen[-1].astype(int) - plain.image).max(axis=2) > 80) > 500  # The boxes.
