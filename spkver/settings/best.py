"""The members of `system=best`. experiments/best.md has what each choice gave."""

_DETAILED = {
    "window_ms": 40.0,
    "filters": 60,
    "cepstra": 44,
    "deltas": 2,
    "moving_cepstra": 24,
    "pitch": True,
}
_JFA = {"normalization": "snorm", "augmentation": {"background": 2}}

MEMBERS: tuple[dict, ...] = (
    {"system": "gmm_jfa", "frontend": {**_DETAILED, "cmn": False, "level": True}, **_JFA},
    {"system": "gmm_jfa", "frontend": _DETAILED, **_JFA},
)
