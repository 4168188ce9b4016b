"""A cluster's secrets: its CA's certificate, the server's key, the admin token and the token-signing key."""

import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson

from covey.api.errors import CoveyError
from covey.linux.files import write_atomically

FILE_NAME = "credentials.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Credentials:
    ca_pem: str
    server_pem: str = field(repr=False)  # the key, then the certificate
    admin_token: str = field(repr=False)
    signing_key: str = field(repr=False)

    @classmethod
    def load_or_create(cls, directory: Path) -> "Credentials":
        path = directory / FILE_NAME
        try:
            if not path.exists():
                from covey.apiserver.auth.certificates import issue_certificates

                fresh = cls(*issue_certificates(), secrets.token_urlsafe(32), secrets.token_urlsafe(32))
                write_atomically(path, orjson.dumps({"format": FORMAT_VERSION, **asdict(fresh)}))
            stored = orjson.loads(path.read_bytes())
            if (version := stored.pop("format")) > FORMAT_VERSION:
                raise CoveyError(f"{path} has format {version}, which this covey cannot read; upgrade covey")
            return cls(**stored)
        except OSError as error:
            raise CoveyError(f"cannot use {path}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise CoveyError(f"{path} is damaged; delete it, and covey will issue new credentials") from None
