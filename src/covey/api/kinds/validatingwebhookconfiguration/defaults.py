"""Sets Kubernetes' defaults for the types of the admissionregistration group."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj

_CRITERIA: Obj = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_WEBHOOK = _CRITERIA | {"failurePolicy": "Fail", "timeoutSeconds": 10}

_BY_TYPE: dict[str, Obj] = {
    "ValidatingWebhook": _WEBHOOK,
    "MutatingWebhook": _WEBHOOK | {"reinvocationPolicy": "Never"},
    "RuleWithOperations": {"scope": "*"},
    "NamedRuleWithOperations": {"scope": "*"},
    "ServiceReference": {"port": 443},
    "MatchResources": _CRITERIA,
    "ValidatingAdmissionPolicySpec": {"failurePolicy": "Fail"},
}

DEFAULTS = {f"api.admissionregistration.v1.{name}": default_fields(**each) for name, each in _BY_TYPE.items()}
