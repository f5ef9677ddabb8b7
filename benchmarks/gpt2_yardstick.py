"""The language model's peer: Hugging Face's PyTorch distilgpt2, with a turn as an example.

    gpt2_yardstick.py DIALOGUES.json [--bf16] [--seconds 15]

It has our model's 12,288 pieces and random weights, and is spared the video. Turns are bucketed by
length, and only answers get logits. The last line printed is JSON, as yardstick.py's is.
"""

import argparse
import itertools
import json
import random
import statistics
import time
from pathlib import Path

import torch
import transformers
from yardstick import BEAM, DECODE_STEPS, rate

NAME, PIECES, END, BATCH_TURNS = "distilbert/distilgpt2", 12_288, 0, 80


def read_turns(path):
    """Each turn's prompt and answer, as ids."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    for dialogue in json.loads(path.read_text())["dialogs"]:
        said = [END]
        for turn in dialogue["dialog"]:
            question, answer = (
                [1 + i % (PIECES - 1) for i in tokenizer.encode(f" {turn[key]}")] + [END]
                for key in ("question", "answer")
            )
            yield said + question, answer
            said = said + question + answer


def padded(rows, side):
    ids, mask = (
        torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, part)), True, padding_side=side)
        for part in (rows, [[1] * len(row) for row in rows])
    )
    return {"input_ids": ids, "attention_mask": mask}


def timings(work, warm_up, batches, seconds):
    """(turns, seconds) for each batch: at least one round of them."""
    work(warm_up)
    results, deadline = [], time.perf_counter() + seconds
    for batch in itertools.cycle(batches):
        if len(results) % len(batches) == 0 and results and time.perf_counter() > deadline:
            return results
        start = time.perf_counter()
        work(batch)
        results.append((len(batch), time.perf_counter() - start))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--bf16", action="store_true", help="autocast to bfloat16")
    parser.add_argument("--seconds", type=float, default=15, help="for each measurement")
    args = parser.parse_args()

    turns = sorted(read_turns(args.dialogues), key=lambda turn: len(turn[0]))
    middle = (len(turns) - BATCH_TURNS) // 2  # A batch takes seconds, so one stands for all.
    batches = [turns[middle : middle + BATCH_TURNS]]
    singles = [[turn] for turn in random.Random(0).sample(turns, 12)]
    special = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END}
    config = transformers.AutoConfig.from_pretrained(
        NAME, vocab_size=PIECES, attn_pdrop=0, **special
    )
    model = transformers.GPT2LMHeadModel(config)
    optimizer = torch.optim.Adam(model.parameters(), 3e-4, fused=True)
    precision = torch.autocast("cpu", torch.bfloat16, enabled=args.bf16)

    def train(batch):
        inputs = padded([prompt + answer for prompt, answer in batch], "right")
        is_answer = (
            padded([[0] * len(p) + [1] * len(a) for p, a in batch], "right")["input_ids"] > 0
        )
        with precision:
            states = model.transformer(inputs["input_ids"], use_cache=False).last_hidden_state
            logits = model.lm_head(states[:, :-1][is_answer[:, 1:]])
            loss = torch.nn.functional.cross_entropy(logits, inputs["input_ids"][is_answer])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    def decode(batch):
        inputs = padded([prompt for prompt, _ in batch], "left")
        with torch.no_grad(), precision:
            model.generate(
                **inputs, num_beams=BEAM, min_new_tokens=DECODE_STEPS, max_new_tokens=DECODE_STEPS
            )

    model.train()
    figures = {"train_turns_per_s": rate(timings(train, batches[0], batches, args.seconds))}
    model.eval()
    figures["decode_turns_per_s"] = rate(timings(decode, batches[0], batches, args.seconds))
    latencies = [t for _, t in timings(decode, singles[0], singles, 0)]
    figures["one_answer_ms"] = round(1e3 * statistics.median(latencies), 2)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
