"""Writes a model with no weights into a folder: a Llama config, and a tokenizer that makes a token of each word."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

FILES = {
    "config.json": {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": 1000,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 32768,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "dtype": "float32",
    },
    "tokenizer_config.json": {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "unk_token": "<unk>",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "chat_template": "{% for m in messages %}{{ m.content }} {% endfor %}",
    },
}
# The tests' prompts are of single letters. They must differ as tokens, or all would share a cached prefix.
WORDS = ["<unk>", "<s>", "</s>", *"abcdefghijklmnopqrstuvwxyz"]

folder = Path(sys.argv[1])
folder.mkdir()
words = WORDS + [f"w{i}" for i in range(len(WORDS), 1000)]
tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer.save(str(folder / "tokenizer.json"))
for name, content in FILES.items():
    (folder / name).write_text(json.dumps(content))
