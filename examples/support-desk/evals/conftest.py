"""A small embedding model, which runs on the CPU. Its first use downloads 23 MB from Hugging Face."""

from collections.abc import Callable

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def embed() -> Callable[[str], np.ndarray]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))

    def embed_text(text: str) -> np.ndarray:
        """The mean of the text's token vectors, as a matrix of one row."""
        tokens = tokenizer.encode(text, padding=None)
        inputs = {
            "input_ids": [tokens.ids],
            "attention_mask": [tokens.attention_mask],
            "token_type_ids": [tokens.type_ids],
        }
        return model.run(["last_hidden_state"], inputs)[0].mean(axis=1)

    return embed_text
