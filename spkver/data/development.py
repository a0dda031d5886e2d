"""What normalisation, fusion and calibration learn from. None of it is evaluation speech."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from random import Random
from statistics import median_high

from spkver.data.corpus import Corpus
from spkver.data.designs import all_against_all, balanced
from spkver.data.protocol import Models, Protocol, utterances_of
from spkver.errors import ShortOfDataError
from spkver.settings import Settings

_MOST_SPEAKERS = 50  # in a cohort drawn from the background, and of a site in a development fold
_MOST_TESTS = 40  # of a development speaker


def with_cohort(protocol: Protocol, corpus: Corpus, settings: Settings) -> Protocol:
    """With the cohort that the settings ask for, from the cohort list or else the background."""
    wanted, spoken = settings.cohort, corpus.by_speaker(protocol.background)
    lists = protocol.cohort or {s: names[: _usual_size(protocol)] for s, names in spoken.items()}
    owners = {model: corpus.utterances[names[0]].speaker or model for model, names in lists.items()}
    speakers = sorted(set(owners.values()))
    size = wanted.size or (len(speakers) if protocol.cohort else min(len(speakers), _MOST_SPEAKERS))
    if size > len(speakers):
        raise ShortOfDataError(f"cohort.size={size}, but there are {len(speakers)} to choose from")
    chosen = set(balanced(speakers, corpus.genders, size, Random(settings.seed)))

    cohort = {}
    for model in (model for model in lists if owners[model] in chosen):
        pool = list(dict.fromkeys([*lists[model], *spoken.get(owners[model], ())]))
        length = wanted.utterances or len(lists[model][: settings.enrollment.utterances])
        length = min(length, len(pool))
        if wanted.models > 1 and len(pool) < max(length + 1, wanted.models):
            raise ShortOfDataError(f"cohort.models={wanted.models}: too few utterances of {model}")
        for index in range(wanted.models):  # spread over the sessions
            cohort[f"{model} {index}"] = (pool * 2)[index * len(pool) // wanted.models :][:length]
    protocol = replace(protocol, cohort=cohort)
    if wanted.hold_out:
        protocol = replace(protocol, background=_without(protocol.background, chosen, corpus))
        if not protocol.background:
            raise ShortOfDataError(
                "cohort.hold_out leaves no background; set a smaller cohort.size"
            )
    return protocol


def development_folds(protocol: Protocol, corpus: Corpus, settings: Settings) -> list[Protocol]:
    """Protocols whose clients are background speakers, each left out of its fold's models."""
    spoken, folds = corpus.by_speaker(protocol.background), settings.fusion.folds
    site, gender = (defaultdict(str, table) for table in (corpus.sites, corpus.genders))
    speakers = sorted(spoken, key=lambda speaker: (site[speaker], gender[speaker], speaker))
    cohort_lists = [] if settings.cohort.utterances else list(protocol.cohort.values())
    listed = {corpus.utterances[names[0]].speaker: names for names in reversed(cohort_lists)}
    protocols = []
    for fold in range(folds):
        by_site = [list(group) for _, group in groupby(speakers[fold::folds], site.__getitem__)]
        held = [
            speaker for group in by_site for speaker in group[:: -(-len(group) // _MOST_SPEAKERS)]
        ]
        enroll: Models = {}
        tests: Models = {}
        later: Models = {}
        for speaker in (speaker for speaker in held if len(spoken[speaker]) > 1):
            enrolment = listed.get(speaker) or spoken[speaker][: _usual_size(protocol)]
            enroll[speaker] = (
                enrolment
                if len(enrolment) < len(spoken[speaker])
                else enrolment[: len(enrolment) // 2]
            )
            rest = [name for name in spoken[speaker] if name not in enroll[speaker]]
            sessions = {corpus.utterances[name].session for name in enroll[speaker]}
            later[speaker] = [n for n in rest if corpus.utterances[n].session not in sessions]
            tests[speaker] = rest
        if 2 * sum(map(bool, later.values())) >= len(later) > 0:  # across sessions, where it can be
            tests = later
        tests = {s: names[:: -(-len(names) // _MOST_TESTS)] for s, names in tests.items() if names}
        trials = all_against_all(corpus, enroll, tests)
        trials = [
            t for t in trials if site[t.model] == site[corpus.utterances[t.utterance].speaker]
        ]
        if len({trial.target for trial in trials}) < 2:  # no two of one gender and site
            trials = all_against_all(replace(corpus, genders={}), enroll, tests)
        if len({trial.target for trial in trials}) < 2:
            raise ShortOfDataError(
                f"fusion and calibration need {2 * folds} background speakers with two utterances"
            )
        others = set(_without(utterances_of(protocol.cohort), set(held), corpus))
        cohort = {model: names for model, names in protocol.cohort.items() if names[0] in others}
        background = _without(protocol.background, set(held), corpus)
        protocols.append(Protocol(background, enroll, trials, cohort))
    return protocols


def _usual_size(protocol: Protocol) -> int:
    return median_high([len(names) for names in protocol.enroll.values()] or [6])


def _without(names: list[str], speakers: set[str], corpus: Corpus) -> list[str]:
    return [name for name in names if corpus.utterances[name].speaker not in speakers]
