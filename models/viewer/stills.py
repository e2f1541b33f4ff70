"""Save pictures into a folder, or as the one file that is named."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from asdl.features.errors import AsdlError
from asdl.models.plots import saving
from asdl.models.viewer.stores import Scene
from asdl.pipeline.messages import log


def save_pictures(scene: Scene, asked: Sequence[str], out: Path) -> list[Path]:
    """If none is asked for, all that the scene can give."""
    names, written = asked or scene.usual_pictures(), []
    if out.suffix and len(names) > 1:
        raise AsdlError(f"{out} can hold one picture. Name one of {', '.join(names)}, or a folder.")
    for name in names:
        try:
            figure = getattr(scene, name)()
        except AsdlError as error:
            if asked or name == names[0]:
                raise
            log.info(f"No {name}: {error}")
            continue
        written.append(save_picture(figure, out, name))
    return written


def save_picture(figure: Figure, out: Path, name: str) -> Path:
    path = out if out.suffix else out / f"{name}.png"
    saving.save(figure, path)
    log.info(f"Wrote {path}")
    return path
