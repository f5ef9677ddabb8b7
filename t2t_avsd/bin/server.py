"""Serves a model: a web page, OpenAI's chat API and, for an export, TensorFlow Serving's API.

t2t-avsd-server --open_browser
t2t-avsd-server --export_dir=run/export
"""

import sys
import threading
import webbrowser
from dataclasses import replace

from t2t_avsd.bin.assistant_flags import AssistantFlags
from t2t_avsd.bin.command import Command
from t2t_avsd.errors import UserError
from t2t_avsd.serving.limits import LONG_VIDEOS, MB, ServerLimits

command = Command(__doc__)
ASSISTANT = AssistantFlags(command)
MODEL_NAME = command.string("model_name", "avsd", "The name that clients ask for the model by.")
HOST = command.string("host", "127.0.0.1", "The address to listen at. Any other needs a token.")
PORT = command.integer("port", 8501, "0 takes any free one.")
TOKEN_FILE = command.path("token_file", "A file with the secret that clients must send.")
OPEN_BROWSER = command.boolean("open_browser", False, "Open the page once the server is ready.")
UPLOAD_MB = command.integer(
    "max_upload_mb", None, "The largest upload: 500, or 4,000 for a pretrained model.", minimum=1
)
SECONDS = command.integer(
    "max_clip_seconds", None, "The longest clip: 600, or 14,400 for a pretrained model.", minimum=1
)
CACHE_MB = command.integer(
    "cache_mb", ServerLimits.cache_bytes // MB, "Memory for videos and conversations.", minimum=1
)


def main() -> None:
    from t2t_avsd.serving.access import read_token
    from t2t_avsd.serving.app import create_app
    from t2t_avsd.serving.server import Server, listen

    ASSISTANT.check()
    token = read_token(TOKEN_FILE.value) if TOKEN_FILE.value else None
    listener = listen(HOST.value, PORT.value, token)
    assistant = ASSISTANT.load()
    ASSISTANT.refuse_dataset(assistant)
    takes_clips = True
    try:
        assistant.prepare_for_clips()
    except UserError as error:
        if ASSISTANT.weights_dir.value:
            raise
        takes_clips = False
        print(f"The server will take features, but no clips. {error}", file=sys.stderr)
    usual = LONG_VIDEOS if assistant.reads_pictures else ServerLimits()
    upload_bytes = UPLOAD_MB.value * MB if UPLOAD_MB.value else usual.upload_bytes
    limits = replace(
        usual,
        upload_bytes=upload_bytes,
        clip_seconds=SECONDS.value or usual.clip_seconds,
        cache_bytes=CACHE_MB.value * MB,
        disk_bytes=max(usual.disk_bytes, upload_bytes),
    )
    app = create_app(assistant, limits, takes_clips, token, MODEL_NAME.value)
    server = Server(app, listener, _announce)
    server.run_until_stopped()


def _announce(address: str) -> None:
    print(f"Serving at {address} until Ctrl-C.", flush=True)
    if OPEN_BROWSER.value:  # A browser in the terminal would block the server.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()


def run() -> None:
    command.run(main)
