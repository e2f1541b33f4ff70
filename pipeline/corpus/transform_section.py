"""The manifest's `transform` section. See docs/reference/features.md."""

from asdl.features.transform import FRAMINGS, Framing, Transform
from asdl.pipeline.io.yamlfile import Section


class TransformSection(Section):
    """What is left out follows from the task, the array and the sample rate."""

    window: int | None = None
    frames_per_label: int | None = None
    width: int | None = None

    def framing(self, task: str) -> Framing:
        return FRAMINGS[task].with_choices(self.window, self.frames_per_label)

    def allows(self, transform: Transform) -> bool:
        """Whether it has the window and the width that are set here, if any."""
        return self.window in (None, transform.window) and self.width in (None, transform.width)
