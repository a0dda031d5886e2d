"""Training a front-end through enrolment and the HMM's score."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import Logger
from torch import Tensor, nn
from torch.nn.functional import one_hot

from spkver.errors import InputError
from spkver.evaluation.metrics import Roc
from spkver.frontend.networks import External
from spkver.frontend.padding import row_means, stretched
from spkver.training.episodes import Episode, Episodes, Side
from spkver.training.losses import Softmax
from spkver.training.trainer import fit

EER = "held_out_eer"
"""What it logs after each epoch, in percent."""

_ADAMW = partial(torch.optim.AdamW, lr=0.002, weight_decay=0.0)


class EndToEnd(LightningModule):
    """It trains those of the `network`'s parameters that require a gradient, on `Episodes`.

    The network takes waveforms and their lengths, and returns features and theirs. `optimizer` is
    called with the parameters, and `scheduler` with that. `cmn` subtracts each phrase's mean.
    """

    def __init__(
        self,
        network: nn.Module,
        loss: nn.Module | None = None,
        optimizer: Callable = _ADAMW,
        scheduler: Callable | None = None,
        cmn: bool = True,
    ) -> None:
        super().__init__()
        if not any(parameter.requires_grad for parameter in network.parameters()):
            name = network.name if isinstance(network, External) else type(network).__name__
            raise InputError(f"{name} has no parameters to train")
        self.network, self.loss, self.cmn = network, loss or Softmax(), cmn
        self.make_optimizer, self.make_scheduler = optimizer, scheduler
        self.held_out: list[tuple[Tensor, Tensor]] = []

    def forward(self, episode: Episode) -> Tensor:
        """Scores [tests, speakers]."""
        return episode.scores(self._features)

    def training_step(self, episode: Episode) -> Tensor:
        loss = self.loss(self(episode), episode.tests.speakers)
        if not loss.isfinite():
            raise InputError("training diverged: lower optimizer.lr")
        self.log("loss", loss, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return loss

    def validation_step(self, episode: Episode) -> None:
        scores = self(episode)
        targets = one_hot(episode.tests.speakers, scores.shape[1]).bool()
        self.held_out.append((scores.flatten().cpu(), targets.flatten().cpu()))

    def on_validation_epoch_end(self) -> None:
        ranks: list[Any] = [self.held_out] * self.trainer.world_size
        if len(ranks) > 1:
            torch.distributed.all_gather_object(ranks, self.held_out)
        scores, targets = map(
            torch.cat, zip(*(pair for rank in ranks for pair in rank), strict=True)
        )
        self.log(EER, 100 * float(Roc.of(scores, targets).equal_error_rate()), sync_dist=True)
        self.held_out = []

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([p for p in self.parameters() if p.requires_grad])
        if not self.make_scheduler:
            return optimizer
        schedule = {"scheduler": self.make_scheduler(optimizer), "monitor": EER}
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    @property
    def progress(self) -> str:
        return f"held-out EER {self.trainer.callback_metrics.get(EER, torch.nan):.2f}%"

    def _features(self, side: Side) -> Tensor:
        """At the frame rate of the alignments."""
        (features, lengths), frames = self.network(*side.inputs), side.batch.frames
        features = features.float() - row_means(features.float(), lengths) if self.cmn else features
        return stretched(features.float(), lengths, frames.lengths, frames.longest)


def best_weights(
    module: EndToEnd,
    data: Episodes,
    device: torch.device,
    checkpoints: Path,
    logger: Logger | str | None,
    **options: Any,
) -> dict[str, Tensor]:
    """The network's, from the epoch of the least held-out EER. It resumes from `checkpoints`."""
    keep = partial(ModelCheckpoint, checkpoints, enable_version_counter=False)
    options["callbacks"] = [*options.get("callbacks", ()), keep("best", EER), keep("latest")]
    latest, epochs = checkpoints / "latest.ckpt", options.pop("max_epochs")
    resumed = latest if latest.exists() else None
    fit(module, epochs, device, logger=logger, data=data, resume=resumed, **options)
    state = torch.load(checkpoints / "best.ckpt", "cpu", weights_only=True)["state_dict"]
    return {k.removeprefix("network."): v for k, v in state.items() if k.startswith("network.")}
