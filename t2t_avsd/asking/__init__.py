"""One way to ask: `assistant.open(video)` gives a chat, whatever kind of model is behind it."""
