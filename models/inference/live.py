"""Predict from a pipe, and write each frame as soon as it is ready."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asdl.features.errors import AsdlError
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import picked_channels
from asdl.models.locating import writing
from asdl.models.locating.faults import Source
from asdl.models.locating.stream import Stream
from asdl.models.locating.summary import summary_text
from asdl.models.locating.tracks import Found
from asdl.pipeline.corpus.coordinates import Geometry
from asdl.pipeline.io.pipe import SOURCE, Pipe
from asdl.pipeline.messages import log

_NAME = "stdin"  # of the recording


def follow(
    pipe: Pipe,
    predictor: Predictor,
    array: Geometry | None,
    channels: Sequence[int] | None,
    talkers: int | None,
    outs: Sequence[Path],
    overwrite: bool,
) -> None:
    """Until the pipe ends or is stopped."""
    writing.check_outs(outs, [_NAME], overwrite=overwrite)
    predictor.check_talkers(talkers, "Live audio")
    form = pipe.start()
    setup = predictor.for_audio(array.array if array else None, form.sample_rate, SOURCE)
    if form.is_fuma:
        if channels or not setup.settings.array.ambisonic:
            raise AsdlError(
                f"{SOURCE} is ambisonic B-format. Give --array fuma, and no --channels."
            )
        fuma = replace(setup.settings.array, fuma=True)
        setup = replace(setup, settings=replace(setup.settings, array=fuma))
    rows = pipe.rows(picked_channels(setup, array, SOURCE, form.channels, channels))
    stream = Stream(predictor.estimator, setup, Source(SOURCE, [row + 1 for row in rows]), talkers)

    def pieces() -> Iterator[tuple[Found, float]]:
        for block in pipe.blocks():
            yield stream.push(np.take(block, rows, axis=0)), stream.seconds
        yield stream.close(), stream.seconds

    with writing.opened(
        outs, setup, numbered=bool(talkers), overwrite=overwrite, live=True
    ) as writer:
        summary = writer.add(_NAME, pieces())
    log.info(summary_text([summary]))
