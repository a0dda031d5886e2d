"""Which settings a job reads. One that it does not read is refused.

A part reads the settings that its options are bound to. The rules here add what depends on the job,
or on the value of another setting.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from spkver.errors import InputError, UnreadError
from spkver.settings import METHOD, Settings
from spkver.settings.changes import differences, flattened, value_of
from spkver.settings.presets import TRAINING_GROUPS, names, preset
from spkver.systems.methods import Design, Method, usual_settings

type Job = Literal["evaluate", "train", "recognize", "features"]


def _group(group: str, names: str) -> str:
    return " ".join(f"{group}.{name}" for name in names.split())


_SPECTRUM = _group(
    "frontend",
    "remove_dc preemphasis filters spacing low_hz high_hz band_pass power root mean_of cepstra"
    " energy dereverb lifter level rasta moving_cepstra pitch vad_db",
)
_FRAMING = _group("frontend", "window_ms shift_ms cmn")
_NEURAL = _group(
    "frontend",
    "module options pretrained layer train train_layers projection dimensions mfccs tdnn",
)
_FEW = 2  # settings, which do not tell that an experiment was chosen
_PRONUNCIATION = "lexicon.alternatives lexicon.pause_in_numbers"
_SPEECH_MODEL = "frontend model training augmentation.background lexicon"
_OF_PARTS = [
    name
    for name in flattened(asdict(Settings()))
    if name.startswith(("model.", "training.", "adaptation.", "scoring.", "embedding."))
]
"""Settings that have no effect unless a part takes them."""

_NOT_FOR: dict[Job, str] = {
    "evaluate": "text.state_gain",
    "train": "identify text.check text.wrong protocol.fixed_phrase",
    "recognize": "system normalization calibrate identify enrollment cohort augmentation"
    " adaptation scoring text fusion recipes",
    "features": f"{' '.join(set(METHOD) - {'frontend'})} calibrate identify seed batch_size cache"
    " corpus.lexicon background protocol enrollment cohort lexicon text fusion recipes",
}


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
    settled: Collection[str] = (),
) -> list[str]:
    """Refuse a setting that was changed or `given` and has no effect.

    One that other values of the `swept` settings may read is returned instead, as is one that
    an earlier run has `settled`.
    `prompted` says that trials have prompts of their own, which turns the text check on.
    """
    effects, ignored = _Effects(settings, Design.of(settings), job, prompted), []
    for name in dict.fromkeys([*given, *_changed(settings)]):
        rules = list(effects.against(name))
        for rule in rules * (name not in settled):
            if not any(_within(cause, " ".join(swept)) for cause in rule.causes.split()):
                raise UnreadError(f"{name} has no effect {_because(rule, settings, job)}")
        ignored += [name] * bool(rules)
    if "fusion.members" in (effects.design.taken or ()):
        for method, changes, rules in effects.members:
            for name in changes:
                for rule in _about(name, rules):
                    cause = _because(rule, method.settings, job)
                    raise UnreadError(f"fusion.members: {name} has no effect {cause}")
    return ignored


def _changed(settings: Settings) -> list[str]:
    """The changes from the defaults, but not those of an `experiment` that is mostly in force."""
    plain = Settings(config_dir=settings.config_dir)
    changes = differences(settings, plain) | (settings.recipes or {})
    for experiment in names("experiment", settings.config_dir):
        with suppress(InputError):  # in a file that was not asked for
            whole = differences(
                plain.updated(preset("experiment", experiment, plain.config_dir)), plain
            )
            kept = [name for name, value in whole.items() if value_of(settings, name) == value]
            if 2 * len(kept) > len(whole) > _FEW:
                return [name for name in changes if name not in kept]
    return list(changes)


@dataclass(frozen=True)
class _Effects:
    settings: Settings  # as the user gave them
    design: Design
    job: Job
    prompted: bool

    @cached_property
    def members(self) -> list[tuple[Method, dict, list[_Rule]]]:
        pairs = zip(self.design.methods, self.design.changes, strict=True)
        return [(method, changes, list(_rules_of_method(method))) for method, changes in pairs]

    @cached_property
    def checker(self) -> Method | None:
        """The system that checks the text, if the job has one."""
        checks = self.job == "train" or self.design.settings.text.checked(self.prompted)
        return self.design.text_checker() if checks else None

    def against(self, name: str) -> Iterator[_Rule]:
        yield from _about(name, self._rules_of_job())
        if self.job == "features":
            yield from _about(name, _rules_of_frontend(self.settings, ()))
            return
        if _within(name, f"{_SPEECH_MODEL} augmentation") and self._is_checkers(name):
            return
        if self.settings.model.semicontinuous and _within(name, _SPEECH_MODEL):
            recognizer = Method.of(self.settings.updated({"system": "hmm_map"}))
            yield from _about(name, _rules_of_method(recognizer))
            return
        by_member = [
            [_Rule(name, "system")]
            if self._is_set_by(method, name, changes)
            else _about(name, rules)
            for method, changes, rules in self.members
        ]
        if all(by_member):
            if self.design.taken is not None:
                causes = " ".join(rule.causes for rules in by_member for rule in rules)
                by_member = [[_Rule(name, f"system fusion.members {causes}")]]
            checks = " text.check text.wrong" * _within(name, _SPEECH_MODEL)
            yield from (rule._replace(causes=rule.causes + checks) for rule in by_member[0])

    def _is_checkers(self, name: str) -> bool:
        """Whether the system that checks the text takes this setting, and reads it."""
        if not self.checker:
            return False
        same = value_of(self.checker.settings, name) == value_of(self.settings, name)
        taken = same or name.startswith("lexicon")
        return taken and not _about(name, _rules_of_method(self.checker))

    def _is_set_by(self, member: Method, name: str, changes: dict) -> bool:
        """Whether a member goes its own way, or cannot inherit the setting."""
        if name == "system" or self.design.taken is None:
            return False
        if name == "normalization" and name not in changes:
            wanted = self.design.settings.recipe(name)
            return member.settings.recipe(name) != wanted
        inherited = value_of(member.reading.settings, name) == value_of(self.settings, name)
        return name in changes or (name == "model.gaussians" and not inherited)

    def _rules_of_job(self) -> Iterator[_Rule]:
        settings, job = self.settings, self.job
        yield _Rule(_NOT_FOR[job])
        if not settings.background.root:
            yield _Rule(_group("background", "layout lexicon where features"), "background.root")
            yield _Rule("protocol.namesakes", "background.root")
        elif job == "train" and not (settings.protocol.dir or settings.protocol.name):
            yield _Rule("corpus.root", "background.root")
        if not any(method.settings.frontend.train for method in self.design.methods):
            yield _Rule(" ".join([*TRAINING_GROUPS, "episodes"]), "frontend.train")
            if job != "evaluate":
                yield _Rule("logger", "frontend.train")
        if not settings.cache.dir:
            yield _Rule("cache.max_gb", "cache.dir")
        if not self.checker:
            yield _Rule("text.threshold text.word_penalty", "text.check text.wrong")
        if self.design.settings.text.learnt:
            yield _Rule("text.threshold text.word_penalty text.state_gain", "text.learnt system")
        if job == "train" and settings.model.semicontinuous:
            unadapted = "system normalization enrollment cohort adaptation scoring text fusion"
            yield _Rule(
                f"{unadapted} calibrate augmentation.enrollment augmentation.cohort",
                "model.semicontinuous",
            )

        for name in usual_settings(settings):  # whose default stands for the recipe's value
            if value_of(settings, name) not in (None, value_of(self.design.settings, name)):
                yield _Rule(name, "system")
        if job == "train" and not settings.calibrate:
            yield _Rule("calibrate")
        if "fusion.members" not in (self.design.taken or ()):
            yield _Rule("fusion.members", "system")
        if len(self.design.methods) == 1:
            yield _Rule("fusion.rule", "system fusion.members")
            if not (self.design.settings.calibrate or job == "train"):
                yield _Rule(
                    "fusion.folds fusion.elsewhere fusion.quality",
                    "system calibrate fusion.members",
                )


def _rules_of_method(method: Method) -> Iterator[_Rule]:
    taken, system = set(method.reading.taken), method.system
    settings = method.settings.updated(method.reading.values | {"recipes": method.settings.recipes})
    model, frontend = settings.model, settings.frontend
    labelled = frontend.labelled and not system.embedder
    if labelled:
        taken |= {name for name in _OF_PARTS if name.startswith("training.")}
    for name in (name for name in _OF_PARTS if name not in taken):
        yield _Rule(name, "system frontend.projection" if name.startswith("training") else "system")
    if not (system.aligns or labelled):
        yield _Rule(_PRONUNCIATION, "system frontend.projection")
    if "cohort.top" not in taken:
        yield _Rule("cohort.top", "normalization system")
    if not method.normalization.needs_cohort:
        yield _Rule("cohort.models cohort.utterances augmentation.cohort", "normalization system")
        if not settings.cohort.hold_out:
            yield _Rule("cohort.size", "normalization system cohort.hold_out")
    copies = settings.augmentation
    if not (copies.background or copies.enrollment or copies.cohort):
        yield _Rule("augmentation.harsh", _group("augmentation", "background enrollment cohort"))
    if system.embedder:
        yield _Rule(f"{_SPECTRUM} {_FRAMING} frontend.deltas {_NEURAL}", "system")
        if not settings.embedding.pretrained:
            yield _Rule("embedding.layer", "embedding.pretrained")
        if settings.embedding.backend != "plda":
            yield _Rule("embedding.dimensions", "embedding.backend")
        return

    yield from _rules_of_frontend(settings, taken)
    if frontend.two_streams:  # every model follows the other stream's path
        yield _Rule("scoring.beam", "frontend.mfccs")
    if model.units != "triphones":
        yield _Rule("model.tied_states", "model.units")
    if model.semicontinuous:
        yield _Rule("model.gaussians", "model.semicontinuous")
    elif model.gaussians == 1:
        yield _Rule("model.frames_per_gaussian", "model.gaussians")
    if settings.adaptation.classes == 1:
        yield _Rule("adaptation.split_silence adaptation.gaussians_per_dim", "adaptation.classes")


def _rules_of_frontend(settings: Settings, taken: Collection[str]) -> Iterator[_Rule]:
    frontend = settings.frontend
    blocks = "frontend.deltas" in taken or settings.model.semicontinuous
    deltas = "" if blocks else "frontend.deltas"  # which say how the features divide into blocks
    if settings.corpus.features:
        means = "" if frontend.projection == "lda_speakers" else "frontend.cmn"
        framing = _group("frontend", "sample_rate window_ms shift_ms pause_ms")
        yield _Rule(f"{_SPECTRUM} {framing} {means} {deltas}", "corpus.features")
    aligned_by_mfccs = frontend.labelled
    if frontend.has_network and frontend.mfccs == "none" and not aligned_by_mfccs:
        source = "frontend.module" if frontend.module else "frontend.pretrained"
        arguments = _group("frontend", " ".join(frontend.options or ()))  # which went to the module
        unread = [name for name in f"{_SPECTRUM} {deltas}".split() if name not in arguments.split()]
        yield _Rule(" ".join(unread), f"{source} frontend.mfccs frontend.projection")
    if not frontend.pretrained:
        yield _Rule("frontend.layer frontend.train_layers", "frontend.pretrained")
    if not frontend.train:
        yield _Rule("frontend.train_layers", "frontend.train")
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


def _about(name: str, rules: Iterable[_Rule]) -> list[_Rule]:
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
