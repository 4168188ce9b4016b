"""Issues and authenticates bearer tokens: the admin's static token, and service accounts' JWTs."""

import base64
import hmac
import time
from typing import Any

import orjson

from covey.api.errors import BadRequest, FieldError, conflict, invalid
from covey.api.objects import Key, Obj, format_time, name_of, uid_of
from covey.api.resources import NODES, PODS, SECRETS, SERVICE_ACCOUNTS
from covey.api.well_known import CLUSTER_DOMAIN
from covey.apiserver.auth.credentials import Credentials
from covey.apiserver.auth.user import AUTHENTICATED, MASTERS, UserInfo
from covey.apiserver.registry.registry import Registry
from covey.apiserver.request_bodies import field_of, strings_of

AUDIENCE = f"https://kubernetes.default.svc.{CLUSTER_DOMAIN}"
_BINDABLE = {resource.kind: resource for resource in (PODS, SECRETS, NODES)}


ADMIN = UserInfo("covey-admin", (MASTERS, AUTHENTICATED))


def _base64url(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


_JWT_HEADER = _base64url(b'{"alg":"HS256","typ":"JWT"}')


class Tokens:
    """The counterpart of upstream's token authenticator and service account `TokenGenerator`."""

    def __init__(self, registry: Registry, credentials: Credentials) -> None:
        self._registry = registry
        self._admin_token = credentials.admin_token.encode()
        self._key = credentials.signing_key.encode()

    def issue(self, key: Key, request: Any) -> Obj:
        """Answer a TokenRequest."""
        account = self._registry.require(SERVICE_ACCOUNTS, key)
        seconds = field_of(request, "spec.expirationSeconds", int)
        seconds = 3600 if seconds is None else seconds
        if not 600 <= seconds <= 2**32:
            detail = "may not specify a duration less than 10 minutes or larger than 2^32 seconds"
            problem = FieldError.invalid("spec.expirationSeconds", seconds, detail)
            raise invalid("authentication.k8s.io", "TokenRequest", key.name, [problem])
        audiences, now = strings_of(request, "spec.audiences") or [AUDIENCE], int(time.time())
        spec: Obj = {"audiences": audiences, "expirationSeconds": seconds}
        bound = [account]
        if reference := field_of(request, "spec.boundObjectRef", dict):
            bound.append(self._bound_object(key, reference))
            spec["boundObjectRef"] = reference
        private_claims: Obj = {
            obj["kind"].lower(): {"name": name_of(obj), "uid": uid_of(obj)} for obj in bound
        }
        claims = {"iss": AUDIENCE, "sub": UserInfo.of_service_account(key).name, "aud": audiences}
        times = {"iat": now, "nbf": now, "exp": now + seconds}
        payload = orjson.dumps(
            {**claims, **times, "kubernetes.io": {"namespace": key.namespace, **private_claims}}
        )
        signed = _JWT_HEADER + b"." + _base64url(payload)
        token = (signed + b"." + self._signature(signed)).decode()
        return {
            "kind": "TokenRequest",
            "apiVersion": "authentication.k8s.io/v1",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "spec": spec,
            "status": {"token": token, "expirationTimestamp": format_time(now + seconds)},
        }

    def authenticate(self, token: str, audience: str = AUDIENCE) -> UserInfo | None:
        """The token's user, or None. A JWT is valid only while the objects that it is bound to exist."""
        presented = token.encode(errors="replace")
        if hmac.compare_digest(presented, self._admin_token):
            return ADMIN if audience == AUDIENCE else None
        signed, _, signature = presented.rpartition(b".")
        if not hmac.compare_digest(signature, self._signature(signed)):
            return None
        claims = orjson.loads(base64.urlsafe_b64decode(signed.partition(b".")[2] + b"=="))
        if claims["exp"] < time.time() or audience not in claims["aud"]:
            return None
        private_claims = claims["kubernetes.io"]
        for resource in (SERVICE_ACCOUNTS, *_BINDABLE.values()):
            if bound := private_claims.get(resource.singular):
                namespace = private_claims["namespace"] if resource.namespaced else ""
                obj = self._registry.find(resource, Key(namespace, bound["name"]))
                if obj is None or uid_of(obj) != bound["uid"]:
                    return None
        account = private_claims["serviceaccount"]
        return UserInfo.of_service_account(Key(private_claims["namespace"], account["name"]), account["uid"])

    def _signature(self, signed: bytes) -> bytes:
        return _base64url(hmac.digest(self._key, signed, "sha256"))

    def _bound_object(self, account: Key, reference: Obj) -> Obj:
        kind, name = field_of(reference, "kind", str), field_of(reference, "name", str) or ""
        resource = _BINDABLE.get(kind or "")
        if resource is None:
            raise BadRequest(f"cannot bind token to object of type {kind}")
        obj = self._registry.require(resource, Key(account.namespace if resource.namespaced else "", name))
        if (uid := field_of(reference, "uid", str)) and uid != uid_of(obj):
            raise conflict(resource.id, name, f"the UID in the bound object reference ({uid}) does not match")
        if resource is PODS and obj["spec"].get("serviceAccountName", "default") != account.name:
            why = "pod running with different serviceaccount name"
            raise BadRequest(f'cannot bind token for serviceaccount "{account.name}" to {why}')
        return obj
