"""The paper's networks (section 2.1 and figure 3). The detectors take (N, 3, 448, 448) RGB in 0..1."""

from collections.abc import Sequence

from torch import Tensor, nn

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.yolov1.base import GridNetwork

NEGATIVE_SLOPE = 0.1
DROPOUT = 0.5
FEATURE_CHANNELS = 1024
HIDDEN_UNITS = 4096

# A convolution is (kernel size, filters) or (kernel size, filters, stride). POOL is a 2x2 max pool with stride 2.
type LayerSpecs = Sequence[tuple[int, ...]]
POOL = (0, 0)

# fmt: off
YOLOV1_BACKBONE_LAYERS: LayerSpecs = [
    (7, 64, 2), POOL,                                           # 112 x 112 x 64
    (3, 192), POOL,                                             # 56 x 56 x 192
    (1, 128), (3, 256), (1, 256), (3, 512), POOL,               # 28 x 28 x 512
    *[(1, 256), (3, 512)] * 4, (1, 512), (3, 1024), POOL,       # 14 x 14 x 1024
    *[(1, 512), (3, 1024)] * 2,                                 # 14 x 14 x 1024
]
YOLOV1_NECK_LAYERS: LayerSpecs = [(3, 1024), (3, 1024, 2), (3, 1024), (3, 1024)]  # 7 x 7 x 1024
FAST_YOLO_LAYERS: LayerSpecs = [
    (3, 16), POOL, (3, 32), POOL, (3, 64), POOL, (3, 128), POOL, (3, 256), POOL, (3, 512), POOL,
    (3, 1024), (3, 1024), (3, 1024),                            # 7 x 7 x 1024
]
# fmt: on


def build_convolutions(layers: LayerSpecs, in_channels: int, batch_norm: bool) -> nn.Sequential:
    """Return `layers` as modules. Each convolution is followed by optional batch normalization and leaky ReLU."""
    modules = nn.Sequential()
    for kernel_size, filters, *strides in layers:
        if (kernel_size, filters) == POOL:
            modules.append(nn.MaxPool2d(2))
            continue
        stride = strides[0] if strides else 1
        convolution = nn.Conv2d(in_channels, filters, kernel_size, stride, kernel_size // 2, bias=not batch_norm)
        modules.append(_initialize_kaiming(convolution))
        if batch_norm:
            modules.append(nn.BatchNorm2d(filters))
        modules.append(nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True))
        in_channels = filters
    return modules


def _initialize_kaiming(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    """Preserve the activations' variance. With torch's default, it vanishes over 24 layers without batch norm."""
    nn.init.kaiming_normal_(layer.weight, NEGATIVE_SLOPE)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _center_pixels(images: Tensor) -> Tensor:
    """Map 0..1 to -1..1, as the paper's Darknet configs do."""
    return images * 2 - 1


class Classifier(nn.Module):
    """The pretraining network: the first 20 convolutions, an average pool and one fully connected layer."""

    size = 224

    def __init__(
        self, class_count: int = 1000, batch_norm: bool = False, layers: LayerSpecs = YOLOV1_BACKBONE_LAYERS
    ) -> None:
        super().__init__()
        self.features = build_convolutions(layers, 3, batch_norm)
        self.last = nn.Linear(FEATURE_CHANNELS, class_count)

    def forward(self, images: Tensor) -> Tensor:
        return self.last(self.features(_center_pixels(images)).mean((2, 3)))


class FullyConnectedYolo(GridNetwork):
    """Convolutions down to S x S x 1024, followed by fully connected layers."""

    def add_head(self, bottleneck_units: int | None = None) -> None:
        """Add the fully connected layers, optionally after a linear bottleneck."""
        in_features = FEATURE_CHANNELS * self.S * self.S
        self.connected = nn.Sequential(nn.Flatten())
        if bottleneck_units:
            self.connected.append(nn.Linear(in_features, bottleneck_units))
        hidden_layer = _initialize_kaiming(nn.Linear(bottleneck_units or in_features, HIDDEN_UNITS))
        self.connected.extend([hidden_layer, nn.LeakyReLU(NEGATIVE_SLOPE), nn.Dropout(DROPOUT)])
        self.last = nn.Linear(HIDDEN_UNITS, self.S * self.S * self.cell_channels)
        self.initialize_predictor(self.last)

    def predict_grid(self, features: Tensor) -> Tensor:
        """Map (N, 1024, S, S) to (N, S, S, 5B + C)."""
        return self.last(self.connected(features)).view(-1, self.S, self.S, self.cell_channels)


class YoloV1(FullyConnectedYolo):
    """The classifier's 20 convolutions, 4 more convolutions, and 2 fully connected layers."""

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options)
        self.features = build_convolutions(YOLOV1_BACKBONE_LAYERS, 3, options.batch_norm)
        self.added = build_convolutions(YOLOV1_NECK_LAYERS, FEATURE_CHANNELS, options.batch_norm)
        self.add_head()

    def forward(self, images: Tensor) -> Tensor:
        return self.predict_grid(self.added(self.features(_center_pixels(images))))


class FastYolo(FullyConnectedYolo):
    """9 convolutions instead of 24. The paper does not list them; these are from Darknet's config of 2015."""

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options)
        self.features = build_convolutions(FAST_YOLO_LAYERS, 3, options.batch_norm)
        self.add_head(bottleneck_units=256)

    def forward(self, images: Tensor) -> Tensor:
        return self.predict_grid(self.features(_center_pixels(images)))
