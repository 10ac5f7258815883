"""The PyTorch models, written by `torch.onnx.export` with its defaults."""

import contextlib
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

import torch
import transformers as hf
from torch import nn

from eyas.format.dtypes import Array


class _Outputs(nn.Module):
    """A Transformers model as a function from one tensor to some of its outputs."""

    def __init__(self, model: nn.Module, *names: str, **options: Any) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(x, **self.options)
        return tuple(outputs[name] for name in self.names)


class _UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 2) -> None:
        super().__init__()
        rising = list(itertools.pairwise(reversed(widths)))
        self.down = nn.ModuleList(self._block(*pair) for pair in itertools.pairwise((3, *widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.up = nn.ModuleList(self._block(2 * narrow, narrow) for _, narrow in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    @staticmethod
    def _block(channels: int, features: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in channels, features:
            convolution = nn.Conv2d(width, features, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(features), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


class _DenseLayer(nn.Module):
    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_normed(channels, 4 * growth, 1), *_normed(4 * growth, growth, 3)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x, self.body(x)], 1)


def _normed(channels: int, features: int, size: int) -> list[nn.Module]:
    convolution = nn.Conv2d(channels, features, size, padding=size // 2, bias=False)
    return [nn.BatchNorm2d(channels), nn.ReLU(), convolution]


def _densenet121(growth: int = 32) -> nn.Module:
    width = 2 * growth
    layers: list[nn.Module] = [
        nn.Conv2d(3, width, 7, 2, 3, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    ]
    for number, count in enumerate((6, 12, 24, 16)):
        if number:
            layers += [*_normed(width, width := width // 2, 1), nn.AvgPool2d(2)]
        layers += (_DenseLayer(width + i * growth, growth) for i in range(count))
        width += count * growth
    head = (
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, 1000),
    )
    return _calibrated(nn.Sequential(*layers, *head))


def _seeded(kind: Any, output: str = "logits", **settings: Any) -> nn.Module:
    return _calibrated(_Outputs(kind(kind.config_class(**settings)), output))


def _hifigan() -> nn.Module:
    # With the usual small weights, the biases alone would make the sound.
    return hf.SpeechT5HifiGan(hf.SpeechT5HifiGanConfig(initializer_range=0.03))


def _calibrated(model: nn.Module) -> nn.Module:
    """Fit the batch norms to random weights, or activations would fade to nothing with depth."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


def _efficientnet_b0() -> nn.Module:
    config = hf.EfficientNetConfig(
        width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280, num_labels=1000
    )
    return _calibrated(_Outputs(hf.EfficientNetForImageClassification(config), "logits"))


def _mobilenetv2() -> nn.Module:
    config = hf.MobileNetV2Config(num_labels=1000)
    return _calibrated(_Outputs(hf.MobileNetV2ForImageClassification(config), "logits"))


def _convnext_t() -> nn.Module:
    # The usual small layer scale would hide the blocks' errors.
    config = hf.ConvNextConfig(num_labels=1000, layer_scale_init_value=0.5)
    return _Outputs(hf.ConvNextForImageClassification(config), "logits")


def _swin_t() -> nn.Module:
    # The exporter fails on this model's default attention.
    config = hf.SwinConfig(num_labels=1000, attn_implementation="eager")
    return _Outputs(hf.SwinForImageClassification(config), "logits")


def _detr() -> nn.Module:
    """The published transformer on Transformers' own ResNet-50, as DETR's would need timm."""
    backbone = hf.ResNetBackbone.from_pretrained("microsoft/resnet-50", out_features=["stage4"])
    config = hf.DetrConfig(backbone_config=backbone.config, num_labels=91)
    model = hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", config=config)
    (own,) = (layer for layer in model.modules() if isinstance(layer, hf.ResNetBackbone))
    weights = backbone.state_dict()
    own.load_state_dict({name: weights[name] for name in own.state_dict()})
    return _Outputs(model, "logits", "pred_boxes")


def _classifier(repository: str) -> nn.Module:
    return _Outputs(hf.AutoModelForImageClassification.from_pretrained(repository), "logits")


def _hidden(repository: str, *, encoder: bool = False, **options: Any) -> nn.Module:
    model = hf.AutoModel.from_pretrained(repository)
    return _Outputs(model.encoder if encoder else model, "last_hidden_state", **options)


_BUILDERS: Final[dict[str, Callable[[], nn.Module]]] = {
    "resnet50": lambda: _classifier("microsoft/resnet-50"),
    "mobilenetv2": _mobilenetv2,
    "vit": lambda: _classifier("google/vit-base-patch16-224"),
    "gpt2": lambda: _hidden("openai-community/gpt2", use_cache=False),
    "whisper": lambda: _hidden("openai/whisper-tiny", encoder=True),
    "efficientnet_b0": _efficientnet_b0,
    "convnext_t": _convnext_t,
    "wav2vec2": lambda: _hidden("facebook/wav2vec2-base-960h"),
    "swin_t": _swin_t,
    "roberta": lambda: _hidden("FacebookAI/roberta-base"),
    "unet": lambda: _calibrated(_UNet()),
    "detr": _detr,
    "densenet121": _densenet121,
    "hifigan": _hifigan,
    "segformer_b0": lambda: _seeded(hf.SegformerForSemanticSegmentation, num_labels=150),
    "mobilevit_s": lambda: _seeded(hf.MobileViTForImageClassification, num_labels=1000),
    "regnet_y": lambda: _seeded(hf.RegNetForImageClassification, num_labels=1000),
    "poolformer": lambda: _seeded(
        hf.PoolFormerForImageClassification, num_labels=1000, layer_scale_init_value=0.5
    ),
    "cvt13": lambda: _seeded(hf.CvtForImageClassification, num_labels=1000),
    "bart_encoder": lambda: _hidden("facebook/bart-large-cnn", encoder=True),
}


def export(name: str, example: Array, path: Path) -> None:
    torch.manual_seed(0)
    with contextlib.redirect_stdout(sys.stderr):  # The exporter prints its progress.
        torch.onnx.export(
            _BUILDERS[name]().eval(), (torch.from_numpy(example),), path, input_names=["x"]
        )
