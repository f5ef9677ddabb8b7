"""coco-caption's tokeniser: Stanford's PTBTokenizer, lower-cased, without punctuation."""

from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from t2t_avsd.scoring.java import Java, jar

_ARGUMENTS = [
    *("-cp", jar("tokenizer/stanford-corenlp-3.4.1.jar"), "edu.stanford.nlp.process.PTBTokenizer"),
    *("-preserveLines", "-lowerCase"),
]
# The tokeniser looks past the end of a line: "no." keeps its stop if the next starts with a digit,
# and a quoted attribute runs on to the next quote. This line, after each text, ends both.
_FENCE = "x ' \""


def ptb_tokenize(texts: list[str]) -> list[str]:
    """Each text's tokens, joined by spaces. No text depends on its neighbours."""
    with Java(_ARGUMENTS) as java:
        # Whatever Java takes for a line break, Python takes for whitespace.
        java.send(line for text in texts for line in (" ".join(text.split()), _FENCE))
        lines = java.receive(2 * len(texts))[::2]
    # Split at spaces alone: one token, such as "2 1/2", can hold a no-break space.
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in PUNCTUATIONS)
        for line in lines
    ]
