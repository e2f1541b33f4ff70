"""A rig like the paper's. Its real coordinates are unpublished, so this layout is assumed.

It keeps what the paper states: planar, a lower line and an upper group, and subsets that span
177 mm (2 to 5 microphones), 290 mm (6 to 10) and 450 mm (11 to 16), lower line first.
"""

from asdl.pipeline.corpus.manifest import Rig

_LOWER_M = (-0.225, -0.145, -0.0885, -0.05, -0.02, 0.0, 0.02, 0.05, 0.0885, 0.145, 0.225)
_UPPER_M = (-0.0885, -0.035, 0.0, 0.035, 0.0885)

STUDIO = Rig.model_validate(
    {
        "fps": 30,
        "field_of_view": 55,
        "snr": ["clean", "10"],
        "array": {
            "mics": [[0, y, 0] for y in _LOWER_M] + [[0, y, 0.1] for y in _UPPER_M],
            "subsets": {
                "2": [3, 9],
                "3": [3, 6, 9],
                "4": [3, 5, 7, 9],
                "5": [3, 4, 6, 8, 9],
                "6": [2, 3, 5, 7, 9, 10],
                "7": [2, 3, 4, 6, 8, 9, 10],
                "8": [2, 3, 4, 5, 7, 8, 9, 10],
                "9": [2, 3, 4, 5, 6, 7, 8, 9, 10],
                "10": [2, 3, 4, 5, 6, 7, 8, 9, 10, 14],
            },
        },
        "views": {
            "count": 11,
            "width": 2448,
            "offsets": [-5.8, -4.1, -2.9, -1.6, -0.7, 0, 0.9, 1.8, 2.6, 4.3, 5.5],
        },
    }
)
