"""The two models that go past the paper, in float64 NumPy, a turn at a time. See docs/beyond.md."""

from collections import Counter

import numpy as np

from tests.paper_equations import PaperModel, softmax, weighted_sum


class Timeline(PaperModel):
    def project(self, frames):
        """`frames` has each stream's, in the model's order."""
        length = len(frames[0]) or max(map(len, frames))
        r = np.zeros((length, self.d))
        for time in range(length):
            for k, stream in enumerate(frames):
                name, n = f"projection_{k}_linear" if k else "projection_linear", len(stream)
                overlapped = [
                    self.linear(name, frame)
                    for i, frame in enumerate(stream)
                    if i * length < (time + 1) * n and time * n < (i + 1) * length
                ]
                r[time] += np.mean(overlapped, 0) if overlapped else 0
            if self.hparams.time_encoding:
                waves = [8 / k * np.cos(np.pi * k * (time + 0.5) / length) for k in range(1, 17)]
                r[time] += waves @ self.w["time/kernel"]
        return list(r)

    def answers(self, examples):
        """For every turn, the results of `answer`."""
        for example in examples:
            frames, history = list(example.frames.values()), []
            for turn in example.dialogue.turns:
                caption = example.dialogue.caption if self.hparams.use_caption else ""
                yield self.answer(frames, caption, history, turn.question, turn.answer)
                history += [turn.question, turn.answer]


def tokens(*texts):
    return [token for text in texts for token in [*text.split(), "<eos>"]]


class PlusModel(Timeline):
    def answer(self, frames, caption, history, question, answer):
        """Before each of the answer's tokens, every word's probability. Then the attention."""
        said = self.read_history(history)

        def guided(query):
            weights = softmax([self.similarity(query, item, "recall") for item in said])
            recalled = weighted_sum(weights, said)
            return query + self.linear("recalled", np.r_[recalled, recalled * query])

        memories, state, attention = self.encode(frames, question, history, guided)
        memories = {
            "question": memories["question"],
            "caption": self.bilstm("caption", self.embed(self.ids(caption)))[0],
            "history": said,
        }
        texts = [tokens(question), tokens(caption), tokens("", *history)]
        states = self.decode(memories, state, answer)
        copyable = {*self.words, *(word for text in texts for word in text)}
        spoken = [word if word in copyable else "<unk>" for word in tokens(answer)]

        distributions = []
        for h, last in zip(states, ["<eos>", *spoken], strict=False):
            scores, words = [], []
            for (name, memory), text in zip(memories.items(), texts, strict=True):
                *query, bias, bonus = self.linear(f"pointer_{name}", h)
                for item, before in zip(memory, ["<eos>", *text], strict=False):
                    scores.append(query @ item + bias + bonus * (before == last))
                words += text
            *copied, written = softmax([*scores, 0])
            chances = Counter(dict(zip(self.words, written * self.write(h), strict=True)))
            for word, share in zip(words, copied, strict=True):
                chances[word] += share
            distributions.append(chances)
        return spoken, distributions, attention["frames"]


class LanguageModel(Timeline):
    """`gpt2` holds the arrays of a model.safetensors, and `cut` gives a word's ids in it."""

    def __init__(self, weights, hparams, gpt2, cut, kept):
        super().__init__(weights, hparams, None)
        self.gpt2 = {name: np.float64(value) for name, value in gpt2.items()}
        self.cut, self.kept = cut, kept

    def dense(self, name, x):
        return x @ self.gpt2[f"{name}.weight"] + self.gpt2[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * self.gpt2[f"{name}.weight"] + self.gpt2[f"{name}.bias"]

    def transform(self, x):
        x = x + self.gpt2["wpe.weight"][: len(x)]
        for block in (f"h.{number}" for number in range(self.hparams.lm_layers)):
            parts = self.dense(f"{block}.attn.c_attn", self.norm(f"{block}.ln_1", x))
            heads = (np.hsplit(part, self.hparams.lm_heads) for part in np.hsplit(parts, 3))
            found = [
                [
                    softmax(k[: t + 1] @ q[t] / np.sqrt(q.shape[1])) @ v[: t + 1]
                    for t in range(len(x))
                ]
                for q, k, v in zip(*heads, strict=True)
            ]
            x = x + self.dense(f"{block}.attn.c_proj", np.hstack(found))
            u = self.dense(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x))
            u = u * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))) / 2
            x = x + self.dense(f"{block}.mlp.c_proj", u)
        return self.norm("ln_f", x)

    def answer(self, frames, caption, history, question, answer):
        """The answer's ids, log-probabilities over the `kept` ids, and the attention."""
        table, r = self.gpt2["wte.weight"], self.project(frames)
        [end] = self.cut("<eos>")
        x = [table[i] for word in tokens(caption) for i in self.cut(word)]
        said = [*history, question, answer]
        for asked, answered in zip(said[::2], said[1::2], strict=True):
            words = list(map(self.cut, tokens(asked)))
            v_g, attention = self.summarize([8 * table[ids].mean(0) for ids in words], r)
            for ids, summary in zip(words[:-1], v_g, strict=False):
                x += list(table[ids] + self.linear("asking", summary))
            ids = [i for word in tokens(answered) for i in self.cut(word)]
            x += [*(table[[end, *ids[:-1]]] + self.linear("answering", v_g[-1])), table[end]]
        logits = self.transform(np.array(x[:-1]))[-len(ids) :] @ table[self.kept].T
        return (
            list(map(self.kept.index, ids)),
            np.log(list(map(softmax, logits))),
            attention["frames"],
        )
