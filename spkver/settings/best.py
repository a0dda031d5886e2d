"""The members of `system=best`. experiments/best.md has what each choice gave."""

_DETAILED = {
    "window_ms": 40.0,
    "filters": 60,
    "cepstra": 44,
    "deltas": 2,
    "moving_cepstra": 24,
    "pitch": True,
}
_RAW = {**_DETAILED, "cmn": False, "level": True}
_SHARED = {"normalization": "snorm", "augmentation": {"background": 2}}

MEMBERS: tuple[dict, ...] = (
    {"system": "gmm_jfa", "frontend": _RAW, "model": {"gaussians": 128, "channels": 80}, **_SHARED},
    {"system": "hmm_jfa", "frontend": _RAW, **_SHARED},
    {"system": "gmm_jfa", "frontend": _DETAILED, **_SHARED},
)
