"""The members of `system=best`. experiments/best.md has what each choice gave."""

_DETAILED = {"filters": 48, "cepstra": 36, "deltas": 2, "moving_cepstra": 24}
_RAW = {
    **_DETAILED,
    "window_ms": 40.0,
    "filters": 60,
    "cepstra": 44,
    "pitch": True,
    "cmn": False,
    "level": True,
}
_SHARED = {"augmentation": {"background": 2}}
_GMM = {
    "system": "gmm_jfa",
    "model": {"gaussians": 128, "channels": 128, "softness": 4.0},
    "training": {"iterations": 2},
    **_SHARED,
}
_HMM = {
    "system": "hmm_jfa",
    "model": {"gaussians": 8, "channels": 80, "softness": 3.0, "guide_cepstra": 19},
    **_SHARED,
}

MEMBERS: tuple[dict, ...] = (
    {**_GMM, "frontend": _RAW},
    {**_HMM, "frontend": _RAW},
    {**_GMM, "frontend": {**_RAW, "spacing": "linear"}},
    {**_GMM, "frontend": _DETAILED},
)
