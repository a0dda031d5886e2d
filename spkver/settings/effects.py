"""Which settings a job reads. One that it does not read is refused."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from spkver.errors import InputError
from spkver.settings import FUSED, HMM_SYSTEMS, METHOD, Settings
from spkver.settings.changes import differences, value_of
from spkver.settings.presets import CONF, preset

type Job = Literal["evaluate", "train", "recognize", "features"]


def _group(group: str, names: str) -> str:
    return " ".join(f"{group}.{name}" for name in names.split())


_SPECTRUM = _group(
    "frontend",
    "remove_dc preemphasis filters spacing low_hz high_hz power root mean_of cepstra energy"
    " dereverb lifter level rasta moving_cepstra pitch vad_db",
)
_FRAMING = _group("frontend", "window_ms shift_ms cmn")
_NEURAL = _group("frontend", "module options pretrained layer projection dimensions mfccs tdnn")
_MLLR = _group(
    "adaptation", "classes split_silence gaussians_per_dim transform min_frames prior_frames"
)
_PRONUNCIATION = "lexicon.alternatives lexicon.pause_in_numbers"
_ALIGNMENT = f"{_PRONUNCIATION} training.flat_start_iterations training.beam"
_SPEECH_MODEL = "frontend model training augmentation.background lexicon"
_ADAPTED = (*HMM_SYSTEMS, "gmm_ubm")
_JFA = ("hmm_jfa", "gmm_jfa")
_READERS = {
    "model.units model.tied_states": (*HMM_SYSTEMS, "hmm_jfa", "dtw"),
    "model.semicontinuous scoring.beam": HMM_SYSTEMS,
    "model.channels model.softness model.guide_cepstra": _JFA,
    "model.by_gender": ("gmm_ubm", "gmm_jfa"),
    "adaptation.passes": _ADAPTED,
    "adaptation.parameters": ("hmm_map", "hmm_mllr_map", "hmm_baum_welch", "gmm_ubm"),
    "adaptation.min_visits": ("hmm_baum_welch",),
    "adaptation.tau": ("hmm_map", "hmm_mllr_map", "gmm_ubm", *_JFA),
    _MLLR: ("hmm_mllr", "hmm_mllr_map", "hmm_fmllr"),
    "scoring.silence": (*HMM_SYSTEMS, "hmm_jfa"),
    "scoring.top_gaussians": ("gmm_ubm",),
    "embedding": ("embedding",),
}
"""Settings that only some systems read."""

_NOT_FOR: dict[Job, str] = {
    "evaluate": "text.state_gain",
    "train": "identify text.check text.wrong",
    "recognize": "system normalization calibrate identify enrollment cohort augmentation"
    " adaptation scoring text fusion",
    "features": f"{' '.join(set(METHOD) - {'frontend'})} calibrate identify seed batch_size cache"
    " corpus.lexicon background protocol enrollment cohort lexicon text fusion",
}


class UnreadError(InputError):
    """A setting has no effect, in this cell or in any other of its sweep."""


class _Rule(NamedTuple):
    """Some settings, or groups of them, are not read because of the values of others."""

    names: str
    causes: str = ""  # the first is named in the message; none if the job itself is the cause


def ignored_settings(
    settings: Settings,
    job: Job = "evaluate",
    given: Collection[str] = (),
    swept: Collection[str] = (),
    prompted: bool = False,
) -> list[str]:
    """Refuse a setting that was changed or `given` and has no effect.

    One that other values of the `swept` settings may read is returned instead.
    `prompted` says that trials have prompts of their own, which turns the text check on.
    """
    ignored = []
    for name in dict.fromkeys([*given, *_changed(settings)]):
        rules = list(_rules_against(name, settings, job, prompted))
        for rule in rules:
            if not any(_within(cause, " ".join(swept)) for cause in rule.causes.split()):
                raise UnreadError(f"{name} has no effect {_because(rule, settings, job)}")
        ignored += [name] * bool(rules)
    if settings.system == "fusion":
        for member, changes in zip(settings.members(), settings.member_changes(), strict=True):
            for name in changes:
                for rule in _about(name, _rules_of_system(member)):
                    cause = _because(rule, member, job)
                    raise UnreadError(f"fusion.members: {name} has no effect {cause}")
    return ignored


def _changed(settings: Settings) -> list[str]:
    """The changes from the defaults, but not those of an `experiment` that is mostly in force."""
    changes = differences(settings, Settings())
    for path in (CONF / "experiment").glob("*.yaml"):
        whole = differences(Settings().updated(preset("experiment", path.stem)), Settings())
        kept = [name for name, value in whole.items() if value_of(settings, name) == value]
        if 2 * len(kept) > len(whole):
            return [name for name in changes if name not in kept]
    return list(changes)


def _rules_against(name: str, settings: Settings, job: Job, prompted: bool) -> Iterator[_Rule]:
    listens = job == "train" or settings.text.checked(prompted)
    yield from _about(name, _rules_of_job(settings, job, listens))
    if job == "features":
        yield from _about(name, _rules_of_frontend(settings))
        return
    if listens and _within(name, f"{_SPEECH_MODEL} augmentation") and _listened(name, settings):
        return
    if settings.model.semicontinuous and _within(name, _SPEECH_MODEL):
        yield from _about(name, _rules_of_system(replace(settings, system="hmm_map")))
        return

    by_member = [
        [_Rule(name, "system")]
        if _set_by_member(name, changes, settings)
        else _about(name, _rules_of_system(member))
        for member, changes in zip(settings.members(), settings.member_changes(), strict=True)
    ]
    if all(by_member):
        if settings.system in FUSED:
            causes = " ".join(rule.causes for rules in by_member for rule in rules)
            by_member = [[_Rule(name, f"system fusion.members {causes}")]]
        checks = " text.check text.wrong" * _within(name, _SPEECH_MODEL)
        yield from (rule._replace(causes=rule.causes + checks) for rule in by_member[0])


def _listened(name: str, settings: Settings) -> bool:
    """Whether the system that checks the text takes this setting, and reads it."""
    listener = settings.listener()
    taken = name.startswith("lexicon") or value_of(listener, name) == value_of(settings, name)
    return taken and not _about(name, _rules_of_system(listener))


def _set_by_member(name: str, changes: dict, settings: Settings) -> bool:
    """Whether a member goes its own way. Only an HMM inherits a size, or an average by unit."""
    if name == "system" or (name == "normalization" and not settings.normalization):
        return False
    only_hmms = name == "model.gaussians" or (
        name == "normalization" and settings.scored_by != "utterance"
    )
    return name in changes or (only_hmms and changes.get("system") not in (None, *HMM_SYSTEMS))


def _rules_of_job(settings: Settings, job: Job, listens: bool) -> Iterator[_Rule]:
    yield _Rule(_NOT_FOR[job])
    if not settings.background.root:
        yield _Rule(_group("background", "layout lexicon where features"), "background.root")
        yield _Rule("protocol.namesakes", "background.root")
    elif job == "train" and not (settings.protocol.dir or settings.protocol.name):
        yield _Rule("corpus.root", "background.root")
    if not listens:
        yield _Rule("text.threshold text.word_penalty", "text.check text.wrong")
    if job == "train" and settings.model.semicontinuous:
        unadapted = "system normalization enrollment cohort adaptation scoring text fusion"
        yield _Rule(
            f"{unadapted} calibrate augmentation.enrollment augmentation.cohort",
            "model.semicontinuous",
        )

    calibrated, several = settings.calibrated or job == "train", len(settings.members()) > 1
    if calibrated and not settings.calibrate:
        yield _Rule("calibrate", "" if job == "train" else "system")
    if settings.system != "fusion":
        yield _Rule("fusion.members", "system")
    if not several:
        yield _Rule("fusion.rule", "system fusion.members")
    if not several and not calibrated:
        yield _Rule(
            "fusion.folds fusion.elsewhere fusion.quality", "system calibrate fusion.members"
        )


def _rules_of_system(settings: Settings) -> Iterator[_Rule]:
    """Of a single one."""
    system, model, adaptation = settings.system, settings.model, settings.adaptation
    for names, readers in _READERS.items():
        if system not in readers:
            yield _Rule(names, "system")
    if not settings.uses_cohort:
        yield _Rule(
            "cohort.models cohort.utterances cohort.top augmentation.cohort", "normalization system"
        )
        if not settings.cohort.hold_out:
            yield _Rule("cohort.size", "normalization system cohort.hold_out")
    copies = settings.augmentation
    if not (copies.background or copies.enrollment or copies.cohort):
        yield _Rule("augmentation.harsh", _group("augmentation", "background enrollment cohort"))
    if system == "embedding":
        yield _Rule(f"{_SPECTRUM} {_FRAMING} frontend.deltas {_NEURAL} {_PRONUNCIATION}", "system")
        yield _Rule("model training", "system")
        if not settings.embedding.pretrained:
            yield _Rule("embedding.layer", "embedding.pretrained")
        if settings.embedding.backend != "plda":
            yield _Rule("embedding.dimensions", "embedding.backend")
        return

    yield from _rules_of_frontend(settings)
    if system.startswith("gmm") and settings.frontend.projection not in ("lda", "tdnn"):
        yield _Rule(_ALIGNMENT, "system frontend.projection")
    if settings.frontend.two_streams:  # every model follows the other stream's path
        yield _Rule("scoring.beam", "frontend.mfccs")
    if model.units != "triphones":
        yield _Rule("model.tied_states", "model.units")
    if model.semicontinuous:
        yield _Rule("model.gaussians", "model.semicontinuous")
    elif settings.gaussians == 1:
        yield _Rule("model.frames_per_gaussian", "model.gaussians")
    if adaptation.classes == 1:
        yield _Rule("adaptation.split_silence adaptation.gaussians_per_dim", "adaptation.classes")


def _rules_of_frontend(settings: Settings) -> Iterator[_Rule]:
    frontend = settings.frontend
    blocks = "mllr" in settings.system or settings.model.semicontinuous
    deltas = "" if blocks else "frontend.deltas"  # which say how the features divide into blocks
    if settings.corpus.features:
        means = "" if frontend.projection == "lda_speakers" else "frontend.cmn"
        framing = _group("frontend", "sample_rate window_ms shift_ms pause_ms")
        yield _Rule(f"{_SPECTRUM} {framing} {means} {deltas}", "corpus.features")
    aligned_by_mfccs = frontend.projection in ("lda", "tdnn")
    if frontend.has_network and frontend.mfccs == "none" and not aligned_by_mfccs:
        source = "frontend.module" if frontend.module else "frontend.pretrained"
        yield _Rule(f"{_SPECTRUM} {deltas}", f"{source} frontend.mfccs frontend.projection")
    if not frontend.pretrained:
        yield _Rule("frontend.layer", "frontend.pretrained")
    if frontend.projection == "none":
        yield _Rule("frontend.dimensions", "frontend.projection")
    if frontend.projection != "tdnn":
        yield _Rule("frontend.tdnn", "frontend.projection")
    elif not frontend.tdnn.verification_epochs:
        yield _Rule(
            _group("frontend.tdnn", "speakers phrases"), "frontend.tdnn.verification_epochs"
        )
    if frontend.cmn:
        yield _Rule("frontend.level", "frontend.cmn")
    if not (frontend.cmn or frontend.level or frontend.root):
        yield _Rule("frontend.mean_of", "frontend.cmn frontend.level frontend.root")
    if not frontend.deltas:
        yield _Rule("frontend.moving_cepstra", "frontend.deltas")


def _about(name: str, rules: Iterator[_Rule]) -> list[_Rule]:
    return [rule for rule in rules if _within(name, rule.names)]


def _within(name: str, names: str) -> bool:
    """Whether a setting is one of the `names`, or in a group that is."""
    return any(f"{name}.".startswith(f"{group}.") for group in names.split())


def _because(rule: _Rule, settings: Settings, job: Job) -> str:
    if not rule.causes:
        return {"recognize": "on recognition"}.get(job, f"in spkver {job}")
    cause = rule.causes.split()[0]
    value = value_of(settings, cause)
    if value is None:
        return f"without {cause}"
    return f"with {cause}={str(value).lower() if isinstance(value, bool) else value}"
