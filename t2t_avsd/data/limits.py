"""The largest input that is read. Anything larger is refused by name, never cut."""

from t2t_avsd.text.tokenizer import tokenize

MAX_TURNS = 100  # In a dialogue. AVSD's longest has 20.
MAX_WORDS = 500  # Tokens in a question, answer, caption or summary.
# Each turn reads all that came before, so the work grows with turns times words.
MAX_DIALOGUE_WORDS = 4000
MAX_FRAMES = 10_000  # Rows in a stream: 27 minutes at I3D's 6 a second. AVSD's longest has 1,170.
MAX_WIDTH = 16_384  # Values in a row. I3D's has 2,048.


def word_count(text: str, limit: int) -> int:
    """The tokens in `text`, or 0 if it is too short to have more than `limit` of them."""
    return len(tokenize(text)) if len(text) > limit else 0
