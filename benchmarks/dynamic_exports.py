"""The PyTorch models of `benchmarks.onnx_models`, exported with their sizes dynamic."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from torch import nn
from torch.export import Dim

from benchmarks.models import Inputs


class _Detr(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(pixels)
        return outputs.logits, outputs.pred_boxes


class _ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = hf.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x).logits


class _WhisperStep(nn.Module):
    """The past of each layer is its own keys and values, and then those of the encoder."""

    def __init__(self) -> None:
        super().__init__()
        self.model = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def forward(self, ids: torch.Tensor, past: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        cache = hf.EncoderDecoderCache(hf.DynamicCache(), hf.DynamicCache())
        for layer in range(len(past) // 4):
            keys, values, encoder_keys, encoder_values = past[4 * layer : 4 * layer + 4]
            cache.self_attention_cache.update(keys, values, layer)
            cache.cross_attention_cache.update(encoder_keys, encoder_values, layer)
            cache.is_updated[layer] = True
        # With its keys and values cached, the encoder's output only has to be present.
        encoded = past[2].transpose(1, 2).flatten(2)
        hidden = self.model.model.decoder(
            ids, encoder_hidden_states=encoded, past_key_values=cache, use_cache=True
        ).last_hidden_state
        layers = cache.self_attention_cache.layers
        return self.model.proj_out(hidden), *(x for own in layers for x in (own.keys, own.values))


class _Tagger(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 32)

    def forward(self, x: torch.Tensor) -> Any:
        return self.head(self.lstm(x)[0])


def _export(model: nn.Module, arguments: Sequence[Any], path: Path, **options: Any) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # The exporter prints its progress.
        torch.onnx.export(model.eval(), tuple(arguments), path, **options)


def export_detr(example: Inputs, path: Path) -> None:
    pixels = torch.from_numpy(example["pixels"])
    _export(_Detr(), [pixels], path, dynamic_shapes=[{2: "height", 3: "width"}])


def export_whisper_decoder(example: Inputs, path: Path) -> None:
    ids, *past = map(torch.from_numpy, example.values())
    own, encoders = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, {0: Dim.DYNAMIC}
    shapes = [{0: "batch", 1: "tokens"}, [own, own, encoders, encoders] * (len(past) // 4)]
    _export(_WhisperStep(), [ids, past], path, dynamic_shapes=shapes, input_names=list(example))


def export_lstm(example: Inputs, path: Path) -> None:
    torch.manual_seed(0)
    x = torch.from_numpy(example["x"])
    # The older exporter, which wrote most published recurrent models.
    axes = {"x": {0: "batch", 1: "steps"}}
    _export(_Tagger(x.shape[2]), [x], path, dynamo=False, input_names=["x"], dynamic_axes=axes)


def export_resnet(example: Inputs, path: Path) -> None:
    shapes = [{0: "batch", 2: "height", 3: "width"}]
    _export(_ResNet(), [torch.from_numpy(example["x"])], path, dynamic_shapes=shapes)
