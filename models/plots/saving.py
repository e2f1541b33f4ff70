"""Write a figure."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from asdl.features.errors import AsdlError
from asdl.pipeline.io.files import replacing


def check_kind(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise AsdlError(f"{path} is not a kind of picture that we write. Use .png, .pdf or .svg.")


def save(figure: Figure, path: Path, dpi: int = 150) -> None:
    """Fonts in a PDF are TrueType, since publishers refuse Type 3."""
    check_kind(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, sync=False) as file, rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=path.suffix[1:], dpi=dpi)
