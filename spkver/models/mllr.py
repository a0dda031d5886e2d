"""Linear transforms of a model's means."""

from torch import Tensor, nn

from spkver.models.gmm import Gmm


class Mllr(nn.Module):
    """For each speaker and regression class, `W = [b A]`, which moves a mean to `A mean + b`."""

    matrices: Tensor  # [speakers, classes, dim, dim + 1]
    classes: Tensor  # [pdfs, mixtures], each Gaussian's class

    def __init__(self, matrices: Tensor, classes: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrices", matrices)
        self.register_buffer("classes", classes)

    def forward[Model: Gmm](self, background: Model) -> Model:
        """The speakers' models, from the one-speaker model that they were estimated against."""
        extended = nn.functional.pad(background.means[0].flatten(0, 1), (1, 0), value=1)
        means = extended.new_empty(len(self.matrices), len(extended), extended.shape[1] - 1)
        for index, matrices in enumerate(self.matrices.unbind(1)):
            members = (self.classes.flatten() == index).nonzero()[:, 0]
            means.index_copy_(1, members, extended[members] @ matrices.to(extended).mT)
        return background.replace(means=means.unflatten(1, self.classes.shape))
