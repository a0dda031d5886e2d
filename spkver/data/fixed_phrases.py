"""Protocols in which each model has its own phrase, so that a claim is of speaker and phrase."""

from dataclasses import replace

from spkver.data.corpus import Corpus
from spkver.data.protocol import Protocol, Trial


def with_fixed_phrases(protocol: Protocol, corpus: Corpus, wanted: bool | None) -> Protocol:
    """Each trial with no prompt asks for the text that its model enrolled with, if there is one.

    That holds for all trials alike. It is by default `wanted` if the list tells of wrong phrases:
    by the labels TW and IW, or by calling a model's own speaker a nontarget, which becomes TW.
    """
    known = corpus.utterances
    owners = {model: known[names[0]].speaker for model, names in protocol.enroll.items() if names}
    texts = {model: {known[n].text for n in names} for model, names in protocol.enroll.items()}
    phrases = {model: said.pop() for model, said in texts.items() if len(said) == 1}

    def relabelled(trial: Trial) -> Trial:
        test = known[trial.utterance]
        if trial.target is not False or not test.speaker or test.speaker != owners.get(trial.model):
            return trial
        asked = trial.prompt or phrases.get(trial.model)
        wrong = trial.said is None and asked is not None and (not test.text or asked != test.text)
        return trial._replace(target=True, said=False) if wrong else trial

    trials = list(map(relabelled, protocol.trials))
    if wanted is None:
        wanted = any(trial.said is False and not trial.prompt for trial in trials)
    if wanted:
        trials = [t._replace(prompt=t.prompt or phrases.get(t.model, "")) for t in trials]
    return replace(protocol, trials=trials)
