"""Turn the output of TalkNet's or LR-ASD's demo into face labels that asdl reads.

    python talknet_to_ava.py demo/take1 take1.faces.csv

The folder is the one that demoTalkNet.py or Columbia_test.py made, with pywork/ and pyframes/.

USE THIS ONLY ON OUTPUT THAT YOU MADE YOURSELF. It loads pickles, and a pickle can run any code.
It needs NumPy and Pillow, and not asdl.
"""

import argparse
import csv
import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image

FPS = 25  # the demos convert every video to this rate
# The heading "logit" makes a face speak from a score of 0, where the demos' boxes turn green.
HEADER = (
    "video_id,frame_timestamp,entity_box_x1,entity_box_y1,entity_box_x2,entity_box_y2,label,"
    "entity_id,logit"
)


def edges(centre_px, half_px, size_px):
    """From 0 to 1. A box that runs over the image shrinks about its centre, which asdl uses."""
    centre = min(max(centre_px / size_px, 0), 1)
    half = min(half_px / size_px, centre, 1 - centre)
    return f"{centre - half:.5f}", f"{centre + half:.5f}"


def rows(tracks, scores, name, size_px, start_s):
    for number, track in enumerate(tracks):
        box, score = track["proc_track"], scores[number]  # the smoothed square that the demos draw
        for n, frame in enumerate(track["track"]["frame"]):
            # As the demos do: five frames, never the last score. Scores may end before the track.
            near = score[:-1][max(n - 2, 0) : n + 3]
            if len(near):
                x1, x2 = edges(box["x"][n], box["s"][n], size_px[0])
                y1, y2 = edges(box["y"][n], box["s"][n], size_px[1])
                time, logit = f"{start_s + frame / FPS:.3f}", f"{np.mean(near):.4g}"
                yield name, time, x1, y1, x2, y2, "SPEAKING_AUDIBLE", f"{name}:{number}", logit


def convert(folder, out, name, start_s):
    tracks = pickle.loads((folder / "pywork/tracks.pckl").read_bytes())
    scores = pickle.loads((folder / "pywork/scores.pckl").read_bytes())
    if len(tracks) != len(scores):
        sys.exit(f"{folder}: {len(tracks)} tracks, but scores for {len(scores)}. Rerun the demo.")
    with Image.open(folder / "pyframes/000001.jpg") as image:
        faces = list(rows(tracks, scores, name, image.size, start_s))
    if not faces:
        sys.exit(f"The demo found no face in {folder}, so there are no labels to write.")
    with out.open("x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER.split(","), *faces])
    print(f"Wrote {out}: {len(faces)} rows.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="the demo's folder for one video")
    parser.add_argument("out", type=Path, help="the CSV file to write, which must be new")
    parser.add_argument("--name", help="the recording's id; by default the folder's name")
    parser.add_argument(
        "--start", type=float, default=0, help="seconds into the audio at which the demo began"
    )
    args = parser.parse_args()
    try:
        convert(args.folder, args.out, args.name or args.folder.resolve().name, args.start)
    except OSError as error:
        sys.exit(f"{error}. Give the folder that holds pywork and pyframes, and a new CSV file.")
