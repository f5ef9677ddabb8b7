"""Section 3 of the paper in plain float64 NumPy: one turn, one token and one frame at a time.

It shares no code with the model. Only the weights' names and layout are taken from it.
"""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(scores):
    exp = np.exp(np.array(scores) - np.max(scores))
    return exp / exp.sum()


def weighted_sum(weights, vectors):
    return sum(weight * vector for weight, vector in zip(weights, vectors, strict=True))


def lstm_step(gates, c):
    i, f, g, o = np.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


class PaperModel:
    def __init__(self, weights, hparams, words):
        self.w = {name: np.float64(value) for name, value in weights.items()}
        self.hparams, self.words, self.d = hparams, words, hparams.hidden_size

    def ids(self, text):
        known = (word if word in self.words else "<unk>" for word in [*text.split(), "<eos>"])
        return [self.words.index(word) for word in known]

    def embed(self, ids):
        return [self.w["embedding/table"][i] * np.sqrt(self.d) for i in ids]

    def linear(self, name, x):
        return x @ self.w[f"{name}/kernel"] + self.w[f"{name}/bias"]

    def stack(self, name, inputs):
        """One direction's outputs, and each layer's last (h, c)."""
        last = []
        for layer in range(self.hparams.num_layers):
            cell = f"{name}_{layer}/lstm_cell"
            h = c = np.zeros(self.d // 2)
            outputs = []
            for x in inputs:
                h, c = lstm_step(self.linear(cell, x) + h @ self.w[f"{cell}/recurrent_kernel"], c)
                outputs.append(h)
            inputs = outputs
            last.append((h, c))
        return inputs, last

    def bilstm(self, name, inputs):
        """Eqs. 9 to 45: the tokens, and each layer's last (h, c)."""
        forward, forward_last = self.stack(f"{name}_forward", inputs)
        backward, backward_last = self.stack(f"{name}_backward", inputs[::-1])
        tokens = [np.r_[f, b] for f, b in zip(forward, backward[::-1], strict=True)]
        pairs = zip(forward_last, backward_last, strict=True)
        return tokens, [(np.r_[f[0], b[0]], np.r_[f[1], b[1]]) for f, b in pairs]

    def similarity(self, x, r, name="summarizer"):
        if self.hparams.similarity == "dot" and name == "summarizer":
            return x @ r
        # Eq. 47 in full. The model has no weight for x alone, since any would cancel.
        w_sim = np.r_[np.linspace(-1, 2, self.d), self.w[f"{name}/similarity"].ravel()]
        return w_sim @ np.r_[x, r, x * r]

    def project(self, frames):
        return [self.linear("projection_linear", frame) for frame in frames]

    def summarize(self, x, r, guided=lambda query: query):
        """Section 3.2: each word's v_g, and attention weights by name."""
        hparams, attention = self.hparams, {"frames": []}
        x_tok, last = self.bilstm("guide", x)
        x_sen = last[-1][0]

        g = 1.0
        if hparams.gating != "none":  # Eq. 50
            g = sigmoid(self.linear("gate_outer", np.maximum(self.linear("gate_inner", x_sen), 0)))
            attention["gate"] = g
        if hparams.gating == "before_summary":
            r, g = [frame * g for frame in r], 1.0
        v_g = []
        for token in x_tok:
            query = guided(token if hparams.token_summaries else x_sen)  # Eq. 46 or 142
            attention["frames"].append(softmax([self.similarity(query, frame) for frame in r]))
            v_g.append(weighted_sum(attention["frames"][-1], r) * g)  # Eqs. 49 and 51
        return v_g, attention

    def read_history(self, history):
        said = [i for utterance in ["", *history] for i in self.ids(utterance)]
        return self.bilstm("history", self.embed(said))[0]

    def encode(self, frames, question, history, guided=lambda query: query):
        x = self.embed(self.ids(question))
        v_g, attention = self.summarize(x, self.project(frames), guided)
        q_tok, state = self.bilstm("question", [np.r_[a, b] for a, b in zip(x, v_g, strict=True)])
        memories = {"question": q_tok}
        if self.hparams.use_history:
            memories["history"] = self.read_history(history)
        return memories, state, attention

    def attend(self, number, name, h, memory):
        """Eqs. 134 to 139."""
        w_query = self.w["decoder/query"][number * self.d : (number + 1) * self.d]
        if self.hparams.attention == "luong":
            scores = [h @ w_query.T @ item for item in memory]
        else:
            w_ans = np.c_[w_query, self.w[f"decoder_{name}_keys/kernel"].T]
            v_ans = self.w["decoder/scorers"][number]
            scores = [v_ans @ np.tanh(w_ans @ np.r_[h, item]) for item in memory]
        return softmax(scores)

    def decode(self, memories, state, answer):
        """The top state before each of the answer's tokens."""
        for word in self.embed([*self.ids(""), *self.ids(answer)[:-1]]):
            x = word
            for number, (name, memory) in enumerate(memories.items()):
                weights = self.attend(number, name, state[-1][0], memory)
                x = np.r_[x, weighted_sum(weights, memory)]
            for layer, (h, c) in enumerate(state):  # Eq. 140
                kernel, bias = (self.w[f"decoder/{part}_{layer}"] for part in ("kernel", "bias"))
                if layer == 0:
                    kernel = np.c_[self.w["decoder_words/kernel"].T, kernel]
                state[layer] = lstm_step(kernel @ np.r_[x, h] + bias, c)
                x = state[layer][0]
            yield x

    def write(self, h):
        return softmax(self.w["embedding/table"] @ h + self.w["embedding/bias"])  # Eq. 141

    def run(self, frames, question, history, answer):
        """Log-probabilities [answer tokens, words], and attention weights by name."""
        memories, state, attention = self.encode(frames, question, history)
        states = self.decode(memories, state, answer)
        return np.log([self.write(h) for h in states]), attention

    def turns(self, examples, stream):
        """For every turn of every dialogue: its answer's ids, then the results of `run`."""
        for example in examples:
            history = []
            for turn in example.dialogue.turns:
                results = self.run(example.frames[stream], turn.question, history, turn.answer)
                yield self.ids(turn.answer), *results
                history += [turn.question, turn.answer]

    def loss(self, examples, stream):
        turns = self.turns(examples, stream)
        return -sum(log_probs[range(len(ids)), ids].sum() for ids, log_probs, _ in turns)
