"""Where `wloadctl login` keeps its token: one private file for each daemon's address."""

import os
import tempfile
from pathlib import Path
from urllib.parse import quote

from wloadctl.errors import Refusal


def sign_in_file(url: str) -> Path:
    settings = Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"))
    return settings / "wloadctl" / "sign-ins" / quote(url.rstrip("/"), safe="")


def keep_sign_in(url: str, token: str) -> None:
    path = sign_in_file(url)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # which only its owner can read
            file.write(f"{token}\n")
        os.replace(file.name, path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}; mend that, or set $XDG_CONFIG_HOME") from None


def forget_sign_in(url: str) -> None:
    try:
        sign_in_file(url).unlink()
    except OSError as error:
        raise Refusal(f"cannot remove {error.filename}: {error.strerror}; remove it yourself") from None
