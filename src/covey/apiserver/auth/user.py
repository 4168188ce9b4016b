"""The identity of an authenticated user, like upstream's `user.Info`."""

from dataclasses import dataclass

from covey.api.objects import Key, Obj

MASTERS = "system:masters"
AUTHENTICATED = "system:authenticated"


@dataclass(frozen=True, slots=True)
class UserInfo:
    name: str
    groups: tuple[str, ...]
    uid: str = ""

    @classmethod
    def of_service_account(cls, account: Key, uid: str = "") -> "UserInfo":
        groups = ("system:serviceaccounts", f"system:serviceaccounts:{account.namespace}", AUTHENTICATED)
        return cls(f"system:serviceaccount:{account.namespace}:{account.name}", groups, uid)

    def to_json(self) -> Obj:
        """The `UserInfo` of authentication.k8s.io/v1."""
        return {"username": self.name, **({"uid": self.uid} if self.uid else {}), "groups": list(self.groups)}


#: Whom admission sees as the writer for covey's own controllers, scheduler and kubelet.
CONTROLLERS = UserInfo("system:kube-controller-manager", (AUTHENTICATED,))
