"""From padded features and their lengths to fewer features, with weights fitted on speech."""

from torch import Tensor, nn

from spkver.frontend.padding import masked
from spkver.serialization import storable

_CONTEXTS = ((5, 1), (3, 2), (3, 3))  # each layer's taps and their spacing: 15 frames in all


@storable
class Affine(nn.Module):
    centre: Tensor  # [inputs]
    matrix: Tensor  # [inputs, dim]

    def __init__(self, centre: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre.float())
        self.register_buffer("matrix", matrix.float())

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        return (features - self.centre) @ self.matrix


@storable
class Tdnn(nn.Module):
    """A time-delay network that ends in a linear bottleneck."""

    def __init__(self, inputs: int, width: int, dim: int, weights: dict | None = None) -> None:
        super().__init__()
        self.inputs, self.width, self.dim = inputs, width, dim
        sizes = [inputs, *[width] * (len(_CONTEXTS) - 1)]
        self.layers = nn.ModuleList(
            nn.Conv1d(size, width, taps, padding="same", dilation=spacing)
            for size, (taps, spacing) in zip(sizes, _CONTEXTS, strict=True)
        )
        self.bottleneck = nn.Linear(width, dim)
        if weights is not None:
            self.load_state_dict(weights, assign=True)

    @property
    def weights(self) -> dict[str, Tensor]:
        return dict(self.state_dict())

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(masked(features, lengths).mT).mT.relu()
            features = nn.functional.layer_norm(features, (self.width,))
        return self.bottleneck(features)
