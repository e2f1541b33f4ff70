"""Each talker has one colour in every picture and video."""

_TABLEAU = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"),
)


def talker_colour(talker: int) -> str:
    return _TABLEAU[(talker - 1) % len(_TABLEAU)]
