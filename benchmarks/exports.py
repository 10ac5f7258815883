"""The PyTorch models, written by `torch.onnx.export` with its defaults."""

from __future__ import annotations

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
    "bart_encoder": lambda: _hidden("facebook/bart-large-cnn", encoder=True),
}


def export(name: str, example: Array, path: Path) -> None:
    torch.manual_seed(0)
    with contextlib.redirect_stdout(sys.stderr):  # The exporter prints its progress.
        torch.onnx.export(_BUILDERS[name]().eval(), (torch.from_numpy(example),), path)
