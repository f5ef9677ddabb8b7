"""The parts of `question_guided_vlm`. They meet at "these pictures, at these times"."""
