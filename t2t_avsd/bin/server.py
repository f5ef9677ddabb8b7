"""Serves an export: a web page, questions by video id, and TensorFlow Serving's REST API.

t2t-avsd-server --export_dir=run/export --open_browser
"""

import signal
import sys
import threading
import webbrowser
from pathlib import Path

from t2t_avsd.bin.command import Command, optional_path, required
from t2t_avsd.errors import UserError
from t2t_avsd.serving.limits import MB, ServerLimits

command = Command(__doc__, answers=True)
EXPORT_DIR = command.string("export_dir", None, "What t2t-avsd-exporter wrote.")
WEIGHTS_DIR = command.string("weights_dir", None, "The extractor's weights, if it needs some.")
MODEL_NAME = command.string("model_name", "avsd", "The name in /v1/models/NAME.")
HOST = command.string("host", "127.0.0.1", "The address to listen at. Any other needs a token.")
PORT = command.integer("port", 8501, "0 takes any free one.")
TOKEN_FILE = command.string("token_file", None, "A file with the secret that clients must send.")
OPEN_BROWSER = command.boolean("open_browser", False, "Open the page once the server is ready.")
UPLOAD_MB = command.integer(
    "max_upload_mb", ServerLimits.upload_bytes // MB, "The largest upload.", minimum=1
)
SECONDS = command.integer("max_clip_seconds", ServerLimits.clip_seconds, "The longest clip.", 1)
CACHE_MB = command.integer(
    "cache_mb", ServerLimits.cache_bytes // MB, "Memory for the videos that have an id.", minimum=1
)


def main() -> None:
    from t2t_avsd.chat import Assistant
    from t2t_avsd.serving.access import read_token
    from t2t_avsd.serving.app import create_app, load_extractors
    from t2t_avsd.serving.server import Server, listen

    export_dir = Path(required(EXPORT_DIR))
    token = read_token(Path(TOKEN_FILE.value)) if TOKEN_FILE.value else None
    listener = listen(HOST.value, PORT.value, token)
    assistant = Assistant.from_export(export_dir, optional_path(WEIGHTS_DIR))
    try:
        extractors = load_extractors(assistant)
    except UserError as error:
        if WEIGHTS_DIR.value:
            raise
        extractors = {}
        print(f"The server will take features, but no clips. {error}", file=sys.stderr)
    limits = ServerLimits(
        upload_bytes=UPLOAD_MB.value * MB,
        clip_seconds=SECONDS.value,
        cache_bytes=CACHE_MB.value * MB,
    )
    app = create_app(assistant, export_dir, extractors, limits, token, MODEL_NAME.value)
    server = Server(app, listener, _announce)
    # Once it has stopped, uvicorn raises the signal again. A requested stop is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run()


def _announce(address: str) -> None:
    print(f"Serving at {address} until Ctrl-C.", flush=True)
    if OPEN_BROWSER.value:  # A browser in the terminal would block the server.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()


def run() -> None:
    command.run(main)
