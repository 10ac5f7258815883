"""Text from a Hugging Face language model. The library behind `eyas generate`."""

from eyas.tools.generate.model import Generation, LanguageModel
from eyas.tools.generate.preparing import DEFAULT_CONTEXT, load

__all__ = ["DEFAULT_CONTEXT", "Generation", "LanguageModel", "load"]
