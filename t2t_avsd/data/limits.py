"""The largest input that is read. Anything larger is refused by name, never cut."""

MAX_TURNS = 100  # In a dialogue. AVSD's longest has 20.
MAX_WORDS = 500  # Tokens in a question, answer, caption or summary.
MAX_FRAMES = 10_000  # Rows in a stream: 27 minutes at I3D's 6 a second. AVSD's longest has 1,170.
MAX_WIDTH = 16_384  # Values in a row. I3D's has 2,048.
