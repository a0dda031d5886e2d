"""The front-end that a single system's settings ask for, fitted on background speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from spkver.batching import budget, padded_batches
from spkver.errors import InputError
from spkver.estimation.projections import (
    Scatter,
    discriminants,
    principal_components,
    speaker_classes,
)
from spkver.frontend.derived import Neural, Pooled
from spkver.frontend.extraction import Frontend
from spkver.frontend.features import Features
from spkver.frontend.padding import Padded, unpadded
from spkver.models.background import Background
from spkver.pipeline.workspace import Workspace
from spkver.recognition.alignment import frame_pdfs
from spkver.recognition.guidance import GuidedPhrases
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings
from spkver.systems.training import train_hmm


def fitted_frontend(space: Workspace, background: Sequence[str], settings: Settings) -> Frontend:
    own, network = settings.frontend, space.network(settings)
    if settings.system == "embedding":
        if network is None:
            raise InputError("system=embedding needs embedding.module or embedding.pretrained")
        return Pooled(network)
    mfcc, projections = space.frontend(own), []
    if own.projection != "none":
        fitting = _Fitting(space, background, settings, Neural(mfcc, network, [], False))
        inputs = (fitting.recipe, own.projection, own.dimensions, own.tdnn)
        with space.cache.timed("frontend"):
            projections = space.cache.fetch("frontends", inputs, fitting.projections)
    return (
        Neural(mfcc, network, projections, own.mfccs != "none") if network or projections else mfcc
    )


@dataclass(frozen=True)
class _Fitting:
    space: Workspace
    names: Sequence[str]
    settings: Settings
    base: Neural  # with no projections yet

    @property
    def recipe(self) -> tuple:
        """All that the speech, and its labels, depend on."""
        training = replace(self.settings.training, devices=1, logger=None)
        lexicon, seed = self.space.task.lexicon, self.settings.seed
        return self._parts, self._phrases, self._speakers, lexicon, training, seed

    def projections(self) -> list[nn.Module]:
        own, size = self.settings.frontend, self._parts[-1].dim
        if own.projection == "tdnn":
            return self._tdnn()
        if own.dimensions > size:
            raise InputError(f"frontend.dimensions={own.dimensions}: the features have only {size}")
        if own.projection == "pca":
            return [principal_components(self._scatter(self._alike()), own.dimensions)]
        if own.projection == "lda":
            return [discriminants(self._scatter(self._states), own.dimensions)[0]]
        speakers = self._alike(speaker_classes(self._speakers, "lda_speakers"))
        return [discriminants(self._scatter(speakers), own.dimensions)[0]]

    def _tdnn(self) -> list[nn.Module]:
        """Whitening, the network, then discriminants: diagonal Gaussians want no correlation."""
        with self.space.cache.timed("import"):  # Lightning takes seconds
            from spkver.training.bottleneck import train_tdnn

        own, phrases, scatter = self.settings.frontend, self._phrases, self._scatter(self._states)
        whitening = principal_components(scatter, min(scatter.rank, own.tdnn.width))
        network = train_tdnn(
            partial(self._read, [whitening]),
            GuidedPhrases(phrases.features, phrases.prompts, self._aligner, phrases.features),
            self._states,
            self._speakers,
            self.recipe,
            self.settings,
            self.space.cache,
        )
        scatter = self._scatter(self._states, whitening, network)
        return [whitening, network, discriminants(scatter, own.dimensions)[0]]

    @torch.no_grad()
    def _scatter(self, labels: Sequence[Tensor], *projections: nn.Module) -> Scatter:
        """Of the projected frames, by each phrase's `labels` [frames]."""

        def labelled(members: list[int]) -> tuple[Tensor, Tensor]:
            rows = unpadded(*self._read(list(projections), members))
            own = [labels[i][: len(row)] for i, row in zip(members, rows, strict=True)]
            return torch.cat(rows), torch.cat(own)

        shapes = [(len(own), max(self._parts[-1].dim, 256)) for own in labels]
        batches = padded_batches(shapes, budget(self.space.cache.device))
        classes = 1 + max((int(own.max()) for own in labels if len(own)), default=0)
        return Scatter.of(map(labelled, batches), max(classes, 1))

    def _read(self, projections: list[nn.Module], members: Sequence[int]) -> Padded:
        frontend = Neural(self.base.mfcc, self.base.network, projections, False)
        return frontend.of_cached([part.select(members) for part in self._parts])

    def _alike(self, classes: Sequence[int] = ()) -> list[Tensor]:
        """Labels that give all of a phrase's frames its class; by default, 0."""
        lengths = self._phrases.features.lengths.tolist()
        table = torch.tensor(classes or [0] * len(lengths), device=self.space.cache.device)
        return [own.expand(length) for own, length in zip(table, lengths, strict=True)]

    @cached_property
    def _parts(self) -> list[Features]:
        return [self.space.phrases(part, self.names).features for part in self.base.parts]

    @cached_property
    def _phrases(self) -> Phrases:
        return self.space.phrases(self.base.mfcc, self.names)

    @cached_property
    def _speakers(self) -> list[str]:
        return [self.space.task.corpus.utterances[name].speaker for name in self.names]

    @cached_property
    def _aligner(self) -> Background:
        """An HMM of the usual size on the MFCCs, whatever system the front-end is for."""
        settings = Settings(training=self.settings.training, seed=self.settings.seed)
        return train_hmm(self._phrases, self.space.task.lexicon, settings, self.space.cache)

    @cached_property
    def _states(self) -> list[Tensor]:
        return frame_pdfs(self._aligner.model, self._aligner.units, self._phrases)
