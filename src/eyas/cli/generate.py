"""`eyas generate`."""

import dataclasses
import json
import os
import sys

import click

from eyas.cli import options
from eyas.cli.messages import note, printable
from eyas.cli.progress import progress
from eyas.tools import generate
from eyas.tools.generate.model import DEFAULT_MAX_TOKENS
from eyas.tools.generate.sampling import Sampler
from eyas.tools.generate.vocabulary import Messages


@click.command("generate")
@click.argument("source", metavar="MODEL")
@click.option("--prompt", help="What to answer, or to continue.")
@click.option("--system", help="A system message to go before the prompt.")
@click.option("--raw", is_flag=True, help="Do not apply the model's chat template.")
@click.option("--max-tokens", type=click.IntRange(1), default=DEFAULT_MAX_TOKENS, show_default=True)
@click.option(
    "--temperature", type=click.FloatRange(0), default=0.0, help="0, the default, is greedy."
)
@click.option(
    "--top-p",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Draw only from the likeliest tokens with this share of the probability.",
)
@click.option("--seed", type=click.IntRange(0), help="Makes the draws repeatable.")
@options.weights_option
@click.option(
    "--context",
    type=click.IntRange(8),
    help=f"The most tokens in all. By default the model's limit, up to {generate.DEFAULT_CONTEXT}.",
)
@options.target_option
@click.option("--save", metavar="FILE", help="Write the compiled model, with its tokenizer.")
@options.device_option
@options.threads_option
@options.cache_option
@options.json_option
def command(
    source: str,
    prompt: str | None,
    system: str | None,
    raw: bool,
    max_tokens: int,
    temperature: float,
    top_p: float,
    seed: int | None,
    weights: str | None,
    context: int | None,
    targets: tuple[str, ...],
    save: str | None,
    device: str,
    threads: int | None,
    cache: bool,
    as_json: bool,
) -> None:
    """Generate text. MODEL is a name on the Hugging Face hub, a folder, or a saved file."""
    if prompt is None and save is None:
        raise click.UsageError("give a --prompt")
    if raw and system is not None:
        raise click.UsageError("--system needs the chat template, which --raw leaves out")
    if top_p < 1 and not temperature:
        raise click.UsageError("--top-p needs a --temperature above 0")
    Sampler(temperature, top_p, seed)  # Refuses a NaN before the wait for the model.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with progress(source) as on_step:
        model = generate.load(
            source,
            weights=weights,
            context=context,
            targets=targets,
            device=device,
            threads=threads,
            cache=cache,
            on_step=on_step,
        )
    if save is not None:
        model.save(save)
    if prompt is None:
        return
    request: str | Messages = prompt
    if system is not None:
        request = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    result = model.generate(
        request,
        max_tokens=max_tokens,
        temperature=temperature,
        top_p=top_p,
        seed=seed,
        raw=raw,
        on_text=None if as_json else _show,
    )
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result)))
        return
    click.echo()
    full = "; the context is full" if result.stop_reason == "context" else ""
    note(
        f"prompt: {len(result.prompt_tokens)} tokens, {result.prefill_tokens_per_s:.0f} a second; "
        f"answer: {len(result.tokens)} tokens, {result.decode_tokens_per_s:.0f} a second{full}"
    )


def _show(text: str) -> None:
    if sys.stdout.isatty():  # A model's text must not be able to command the terminal.
        text = "".join(c if c in "\n\t" or c >= "\xa0" else printable(c) for c in text)
    click.echo(text, nl=False, color=True)
