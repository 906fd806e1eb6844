"""Runs a Hugging Face chat model in this process, greedily, and reuses its KV cache across turns.

rngbench eval --image IMAGE --mount WEIGHTS:/model
"""

import operator
import os
import sys
import threading
import time
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import torch
from game_caches import GameCaches
from transformers import AutoModelForCausalLM, AutoTokenizer, Cache

from rngbench_policy import Generated, Message, Params

WEIGHTS = Path("/model")
# At least the number of games played at once; 0 turns reuse off.
CACHED_GAMES = int(os.environ.get("CACHED_GAMES", "16"))


class Past(NamedTuple):
    tokens: list[int]
    cache: Cache


if not (WEIGHTS / "config.json").is_file():
    sys.exit(
        f"{WEIGHTS} holds no model. Run `hf download NAME --local-dir DIR`, and add --mount DIR:{WEIGHTS}"
    )

# Loading at import counts as start-up, not against the first reply.
device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
tokenizer = AutoTokenizer.from_pretrained(WEIGHTS)
model = AutoModelForCausalLM.from_pretrained(WEIGHTS, dtype=dtype).to(device)
context_length = getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize)
end_tokens = torch.tensor(model.generation_config.eos_token_id or tokenizer.eos_token_id)
pasts: GameCaches[Past] = GameCaches(CACHED_GAMES)
one_game_at_a_time = threading.Lock()


def generate(messages: list[Message], params: Params) -> Generated:
    with one_game_at_a_time:
        began = time.monotonic()
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        if len(prompt) >= context_length:
            raise ValueError(f"The dialogue has {len(prompt)} tokens, and the model holds {context_length}")
        cache = rewound(pasts.take(messages), prompt)
        reused = 0 if cache is None else cache.get_seq_length()
        output = model.generate(
            input_ids=(input_ids := torch.tensor([prompt], device=device)),
            attention_mask=torch.ones_like(input_ids),
            cache=cache,
            max_new_tokens=min(params["max_tokens"], context_length - len(prompt)),
            do_sample=False,
            repetition_penalty=1.0,  # some models ship another, which is not greedy decoding
            return_dict_in_generate=True,
        )
        tokens = output.sequences[0].tolist()
        # The last token was chosen but never fed back, so it is not in the cache.
        pasts.keep(messages, Past(tokens[:-1], output.cache))
        completion = tokens[len(prompt) :]
        seconds = time.monotonic() - began
        print(f"prompt={len(prompt)} reused={reused} completion={len(completion)} seconds={seconds:.2f}")
        return Generated(
            text=tokenizer.decode(completion, skip_special_tokens=True),
            prompt_tokens=len(prompt),
            completion_tokens=len(completion),
            finish_reason="stop" if completion[-1] in end_tokens else "length",
        )


def rewound(past: Past | None, prompt: list[int]) -> Cache | None:
    """The cache, cut back to the tokens that it shares with the prompt.

    The two can part: a reply may tokenize otherwise as text, and the maze replaces some replies.
    """
    if past is None:
        return None
    shared = sum(takewhile(bool, map(operator.eq, past.tokens, prompt[:-1])))
    if stale := len(past.tokens) - shared:
        if not past.cache.is_croppable or any(past.cache.is_sliding):
            return None  # such layers have forgotten their earlier states
        past.cache.crop(-stale)
    return past.cache
