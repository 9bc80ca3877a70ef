"""Tiny encoders with random weights, so that nothing is downloaded."""

from pathlib import Path

import torch
import transformers

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def save_bert(words):
    """Write a text encoder that knows these words to the folder bert."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **SIZES)).save_pretrained("bert")
    Path("bert/vocab.txt").write_text("\n".join(words))
