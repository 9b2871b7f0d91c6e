"""Add a column of sentence vectors to a Parquet file of items, made from these of its columns.

    uv run --no-project --with 'onnxruntime,tokenizers<0.23,huggingface_hub,pandas,pyarrow' \
        scripts/item_vectors.py items.parquet vectors.parquet title brand categories

It downloads all-MiniLM-L6-v2 (Reimers et al.; Apache 2.0). Then set `data.columns.text=vector`.
"""

import sys

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 32

if __name__ == "__main__":
    source, target, *columns = sys.argv[1:]
    items = pd.read_parquet(source)
    texts = items[columns].fillna("").astype(str).agg(" ".join, axis=1).tolist()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(64)
    encoder = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for start in range(0, len(texts), BATCH):
        encoded = tokenizer.encode_batch(texts[start : start + BATCH])
        ids = np.array([text.ids for text in encoded])
        mask = np.array([text.attention_mask for text in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        by_token = encoder.run(None, inputs)[0]
        vectors += list((by_token * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True))
    items.assign(vector=vectors).to_parquet(target)
