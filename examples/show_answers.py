"""Prints a few of a model's answers beside the true ones, and how many are exactly right.

python examples/show_answers.py answers.json references.json
"""

import sys
from pathlib import Path

from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.text.tokenizer import detokenize

SHOWN = 2

answered, true = (read_dialogues(Path(name)) for name in sys.argv[1:])
right = []
for number, (dialogue, reference) in enumerate(zip(answered, true, strict=True)):
    lines = [f"\n{dialogue.video_id}"]
    for turn, expected in zip(dialogue.turns, reference.turns, strict=True):
        right.append(turn.answer == expected.answer)
        verdict = "" if right[-1] else f"  (wrong: {detokenize(expected.answer)})"
        lines.append(f"  {detokenize(turn.question):72}{detokenize(turn.answer)}{verdict}")
    if number < SHOWN:
        print(*lines, sep="\n")
print(f"\n{sum(right)} of {len(right)} answers are exactly right ({sum(right) / len(right):.1%}).")
