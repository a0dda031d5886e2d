"""The front-end that a single system's settings ask for, fitted on background speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from spkver.batching import budget, padded_batches
from spkver.cache import cached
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
from spkver.journal import timed
from spkver.models.background import Background
from spkver.pipeline.tuning import aligner_of, tuned, tuning_options
from spkver.pipeline.workspace import Workspace
from spkver.recognition.alignment import frame_pdfs
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings import FrontendSettings, Settings
from spkver.systems import HmmTrainer, Speech
from spkver.systems.methods import Method


def fitted_frontend(space: Workspace, background: Sequence[str], method: Method) -> Frontend:
    settings, network = method.settings.frontend, space.network(method)
    if method.system.embedder:
        if network is None:
            raise InputError("an embedding needs embedding.module or embedding.pretrained")
        return Pooled(network)
    mfcc, projections = space.frontend(settings), []
    if settings == settings.plain:
        return mfcc
    with timed("frontend"):
        if network and settings.train:
            network = tuned(space, background, method.settings, network)
        if settings.projection != "none":
            base, aligner = Neural(mfcc, network, [], False), aligner_of(method.settings)
            projections = _Fitting(space, background, settings, aligner, base).projections()
    if not network and not projections:
        return mfcc
    return Neural(mfcc, network, projections, settings.mfccs != "none")


def fitting_options(settings: Settings) -> object:
    """What a fitted front-end depends on beyond its own settings."""
    if settings.frontend.train:
        return tuning_options(settings)
    return aligner_of(settings) if settings.frontend.projection != "none" else None


@dataclass(frozen=True)
class _Fitting:
    space: Workspace
    names: Sequence[str]
    settings: FrontendSettings
    trainer: HmmTrainer
    base: Neural  # with no projections yet

    @property
    def inputs(self) -> tuple:
        """All that the speech, and its labels, depend on."""
        return self._parts, self._speech, self.trainer

    @property
    def fingerprint(self) -> object:
        return self.inputs, self.settings, self.base

    @cached("frontends")
    def projections(self) -> list[nn.Module]:
        kind, wanted, size = self.settings.projection, self.settings.dimensions, self._parts[-1].dim
        if kind == "tdnn":
            return self._tdnn()
        if wanted > size:
            raise InputError(f"frontend.dimensions={wanted}: the features have only {size}")
        if kind == "pca":
            return [principal_components(self._scatter(self._alike()), wanted)]
        if kind == "lda":
            return [discriminants(self._scatter(self._states), wanted)[0]]
        speakers = self._alike(speaker_classes(self._speech.speakers, "lda_speakers"))
        return [discriminants(self._scatter(speakers), wanted)[0]]

    def _tdnn(self) -> list[nn.Module]:
        """Whitening, the network, then discriminants: diagonal Gaussians want no correlation."""
        with timed("import"):  # Lightning takes seconds
            from spkver.training.bottleneck import train_tdnn

        settings, phrases, scatter = (
            self.settings,
            self._speech.phrases,
            self._scatter(self._states),
        )
        whitening = principal_components(scatter, min(scatter.rank, settings.tdnn.width))
        network = train_tdnn(
            partial(self._read, [whitening]),
            PrealignedPhrases(phrases.features, phrases.prompts, self._aligner, phrases.features),
            self._states,
            self._speech.speakers,
            self.inputs,
            settings,
            self.trainer.seed,
            self.trainer.logger,
        )
        scatter = self._scatter(self._states, whitening, network)
        return [whitening, network, discriminants(scatter, settings.dimensions)[0]]

    @torch.no_grad()
    def _scatter(self, labels: Sequence[Tensor], *projections: nn.Module) -> Scatter:
        """Of the projected frames, by each phrase's `labels` [frames]."""

        def labelled(members: list[int]) -> tuple[Tensor, Tensor]:
            rows = unpadded(*self._read(list(projections), members))
            frame_labels = [labels[i][: len(row)] for i, row in zip(members, rows, strict=True)]
            return torch.cat(rows), torch.cat(frame_labels)

        shapes = [(len(row), max(self._parts[-1].dim, 256)) for row in labels]
        batches = padded_batches(shapes, budget(self.space.device))
        classes = 1 + max((int(row.max()) for row in labels if len(row)), default=0)
        return Scatter.of(map(labelled, batches), max(classes, 1))

    def _read(self, projections: list[nn.Module], members: Sequence[int]) -> Padded:
        frontend = Neural(self.base.mfcc, self.base.network, projections, False)
        return frontend.of_cached([part.select(members) for part in self._parts])

    def _alike(self, classes: Sequence[int] = ()) -> list[Tensor]:
        """Labels that give all of a phrase's frames its class; by default, 0."""
        lengths = self._speech.phrases.features.lengths.tolist()
        table = torch.tensor(classes or [0] * len(lengths), device=self.space.device)
        return [label.expand(length) for label, length in zip(table, lengths, strict=True)]

    @cached_property
    def _parts(self) -> list[Features]:
        return [self.space.phrases(part, self.names).features for part in self.base.parts]

    @cached_property
    def _speech(self) -> Speech:
        """As MFCCs."""
        return self.space.speech(self.base.mfcc, self.names)

    @cached_property
    def _aligner(self) -> Background:
        return self.trainer.train(self._speech)

    @cached_property
    def _states(self) -> list[Tensor]:
        return frame_pdfs(self._aligner.model, self._aligner.units, self._speech.phrases)
