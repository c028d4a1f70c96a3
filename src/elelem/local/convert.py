"""Turn a SmolLM checkpoint in safetensors into one GGUF file, with neither torch nor a compiler."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from elelem.errors import ElelemError
from elelem.local.quantize import Format, quantize

# Transformers' model type and vocabulary size -> ggml's architecture and pre-tokenizer.
_FAMILIES = {
    ("llama", 49152): (gguf.MODEL_ARCH.LLAMA, "smollm"),
    ("smollm3", 128256): (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
}
# SmolLM3's own template puts the date first, so that no computed prompt would last past midnight.
_CHAT = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}{{ 'OPENING' }}{% endif %}{{ m.content + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\nOPENING' }}{% endif %}"
)
_NO_THINKING = "<think>\n\n</think>\n"
_SMALLEST_FOR_FOUR_BITS = 2_000_000_000  # weights; smaller models lose too much
_CHUNK = 1 << 17  # weights packed at once: they stay in the processor's cache


def family(config: dict[str, Any]) -> tuple[gguf.MODEL_ARCH, str]:
    found = _FAMILIES.get((config.get("model_type", ""), config.get("vocab_size", 0)))
    if not found or config.get("rope_scaling") or config.get("torch_dtype") != "bfloat16":
        raise ElelemError(
            "only SmolLM2 and SmolLM3 checkpoints can be converted; "
            "give --model a GGUF file, or a repository that has one"
        )
    return found


def convert(folder: Path, target: Path, progress: Callable[[float], None]) -> None:
    config = _load(folder / "config.json")
    architecture, pre_tokenizer = family(config)
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, config, pre_tokenizer)

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {
        str(names.get_name(name, try_suffixes=[".weight"])): tensor
        for file in sorted(folder.glob("*.safetensors"))
        for name, tensor in SafetensorsLocal(file).tensors.items()
    }
    total = sum(math.prod(tensor.shape) for tensor in tensors.values())
    formats = {name: _format(name, tensor, total) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, formats[name]))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, formats[name])

    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        for name, tensor in tensors.items():
            writer.write_tensor_data(_pack(tensor, formats[name], heads.get(name.split(".")[-2])))
            done += math.prod(tensor.shape)
            progress(done / total)
    finally:
        writer.close()


def _format(name: str, tensor: LocalTensor, total: int) -> Format:
    if len(tensor.shape) == 1:
        return Format.F32
    delicate = name.split(".")[-2] in ("token_embd", "output", "attn_k", "attn_v")
    return Format.Q8_0 if delicate or total < _SMALLEST_FOR_FOUR_BITS else Format.Q4_K


def _pack(tensor: LocalTensor, format: Format, heads: int | None) -> NDArray[Any]:
    width = tensor.shape[-1]
    rows = np.asarray(tensor.mmap_bytes()).view(np.uint16).reshape(-1, width)
    if heads:  # ggml rotates neighbouring dimensions where Transformers rotates the two halves
        rows = rows.reshape(heads, 2, -1, width).swapaxes(1, 2).reshape(-1, width)
    count = max(1, _CHUNK // width)
    chunks = (rows[start : start + count] for start in range(0, len(rows), count))
    # A bfloat16 is the upper half of a float32.
    return np.concatenate(
        [quantize((chunk.astype(np.uint32) << 16).view(np.float32), format) for chunk in chunks]
    )


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = _load(folder / "tokenizer.json")
    tokens = {
        id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()
    } | {
        added["id"]: (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
        for added in tokenizer["added_tokens"]
    }
    texts, types = zip(*(tokens[id] for id in range(config["vocab_size"])), strict=True)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_CHAT.replace("OPENING", _NO_THINKING if "<think>" in texts else ""))


def _load(file: Path) -> Any:
    return json.loads(file.read_bytes())
