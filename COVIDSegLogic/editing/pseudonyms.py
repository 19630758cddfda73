"""Name a patient in a way that only the holder of a secret key can repeat."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from ..errors import COVIDSegError
from ..locations import user_folder


def key_path() -> Path:
    return user_folder() / "pseudonym.key"


def pseudonym(patient_id: str) -> str:
    path = key_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(secrets.token_hex(32))
    if not (key := path.read_bytes().strip()):
        raise COVIDSegError(f"{path} is empty. Restore it from a copy, or delete it to make a new key.")
    return hmac.new(key, patient_id.strip().casefold().encode(), "sha256").hexdigest()[:16]


def key_name() -> str:
    """Tells one key from another without revealing either."""
    return pseudonym("which key")
