"""Talkers marked in simulated videos, whose own pixels are all grey."""

import av
import films
import numpy as np
import pytest
from corpora import refused, run
from films import middle, played
from scenes import BODIES, RATE, body_scene

from asdl.models import Locator
from asdl.models.viewer.lens import Lens

FOA, HEAD = BODIES["ambisonics"], BODIES["head"]


def voice_from(place, array):
    return body_scene([(1, 2.6, *place)], array, 3, noise=0.005)


def film(path, array, place, size=(480, 270), view=70, **options):
    audio = voice_from(place, array)
    return films.write(path, audio, RATE, films.picture(size, view, [place]), **options)


def sound(path):
    with av.open(path) as video:
        return b"".join(bytes(packet) for packet in video.demux(audio=0))


@pytest.mark.parametrize(
    ("place", "size", "view", "options"),
    [
        ((22, -8), (480, 270), 70, {}),
        ((-12, 15), (270, 480), 43, {"rotation": -90}),
        ((-12, 15), (480, 270), 70, {"rotation": 180, "start_s": 5}),
        ((-120, 30), (800, 400), 360, {}),
    ],
)
def test_the_ring_is_round_the_talker_while_they_speak(tmp_path, place, size, view, options):
    source, out = film(tmp_path / "a.mov", FOA, place, size, view, **options), tmp_path / "b.mov"
    lens = ("--field-of-view", view) if view < 360 else ()
    run("show", source, "--array", "ambix", *lens, "--out", out)
    found = Locator(array="ambix", sample_rate=RATE)(voice_from(place, FOA))
    heard = found.azimuth[45], found.elevation[45]
    assert heard == pytest.approx(place, abs=2.5)
    head = films.head_px(size, view, heard)
    assert np.linalg.norm(middle(played(out, 1.8)[1]) - head) < 0.015 * size[0]
    assert not played(out, 0.6)[1].any()
    assert sound(out) == sound(source)


def test_with_no_elevation_arrows_point_down_and_up_the_talkers_column(tmp_path):
    source, out = film(tmp_path / "a.mkv", HEAD, (-20, 0)), tmp_path / "b.mp4"
    run("show", source, "--array", "head", "--field-of-view", 70, "--out", out)
    assert sound(out) == sound(source)
    marked = played(out, 1.8)[1]
    head_x, _ = films.head_px((480, 270), 70, (-20, 0))
    assert abs(middle(marked)[0] - head_x) < 0.02 * 480
    assert marked[:50].any() and marked[-50:].any() and not marked[50:-50].any()


def test_a_talker_out_of_view_gets_an_arrow_at_that_edge(tmp_path):
    source, out = film(tmp_path / "a.mov", FOA, (110, 0)), tmp_path / "b.mkv"
    run("show", source, "--array", "ambix", "--field-of-view", 70, "--out", out)
    marked = played(out, 1.8)[1]
    assert marked[:, :50].any() and not marked[:, 50:].any()


@pytest.mark.parametrize(
    ("place", "edge"),
    [((-60, 0), (1, 0.5, 0)), ((0, 50), (0.5, 0, 90)), ((170, 40), (0, 0.5, 180))],
)
def test_the_edge_leads_to_the_talker(place, edge):
    seen = Lens(70, 16 / 9).sighting(*place)
    assert (seen.right, seen.down, abs(seen.outside_deg)) == pytest.approx(edge)


def test_nothing_is_guessed_or_lost(tmp_path):
    source, out = film(tmp_path / "a.mov", FOA, (0, 0), (64, 48)), tmp_path / "b.mp4"
    words, before = ("show", source, "--array", "ambix"), source.read_bytes()
    assert "Give --field-of-view" in refused(*words, "--out", out)
    assert "Give 1 to 170" in refused(*words, "--field-of-view", 200, "--out", out)
    words += ("--field-of-view", 70)
    assert "Add --out marked.mp4" in refused(*words)
    assert "whole of one video" in refused(*words, "--out", out, "--start", 1)
    assert "the video itself" in refused(*words, "--out", source, "--overwrite")
    out.write_text("mine")
    assert "add --overwrite" in refused(*words, "--out", out)
    assert out.read_text() == "mine" and source.read_bytes() == before
    run(*words, "--out", out, "--overwrite")
    assert played(out, 1.8)[0].shape == (48, 64, 3)
