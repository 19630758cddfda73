"""Name a patient in a way that only the holder of a secret key can repeat."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from .errors import COVIDSegError
from .locations import user_folder


def key_path() -> Path:
    return user_folder() / "pseudonym.key"


def pseudonym(patient_id: str) -> str:
    path = key_path()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Linked into place, so that of two processes that start at once, both get the same whole key.
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as private, suppress(FileExistsError):
            private.write(secrets.token_hex(32).encode())
            os.link(private.name, path)
    if not (key := path.read_bytes().strip()):
        raise COVIDSegError(f"{path} is empty. Restore it from a copy, or delete it to make a new key.")
    return hmac.new(key, patient_id.strip().casefold().encode(), "sha256").hexdigest()[:16]


def key_name() -> str:
    """Tells one key from another without revealing either."""
    return pseudonym("which key")
