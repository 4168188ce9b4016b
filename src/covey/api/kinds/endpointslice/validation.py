"""Validates EndpointSlice objects."""

from covey.api.kinds.endpoints.validation import validate_endpoint_names
from covey.api.kinds.loader import Validation
from covey.api.kinds.service.validation import validate_named_ports
from covey.api.objects import Obj
from covey.api.validation.formats import endpoint_ip_problem
from covey.api.validation.metadata import subdomain_problem
from covey.api.validation.report import Report, items_with_paths

_MAX_ENDPOINTS = 1000


def validate_endpoint_slice(obj: Obj, old: Obj | None, report: Report) -> None:
    family = obj["addressType"]
    report.check_enum(obj, "addressType", "", ("FQDN", "IPv4", "IPv6"))
    if old:
        report.check_immutable(obj, old, "addressType", "")
    if len(obj["endpoints"]) > _MAX_ENDPOINTS:
        report.invalid("endpoints", len(obj["endpoints"]), f"must have at most {_MAX_ENDPOINTS} items")
    # A slice is rewritten whole for each pod that changes, so addresses already checked are skipped.
    known = {address for endpoint in (old or {}).get("endpoints", ()) for address in endpoint["addresses"]}
    for endpoint, path in items_with_paths(obj, "endpoints", ""):
        if not endpoint["addresses"]:
            report.required(f"{path}.addresses", "must contain at least 1 address")
        for index, address in enumerate(endpoint["addresses"]):
            if address not in known and (problem := _address_problem(address, family)):
                report.invalid(f"{path}.addresses[{index}]", address, problem)
        validate_endpoint_names(endpoint, path, report)
    validate_named_ports(obj, "", report, names_optional=True)


def _address_problem(address: str, family: str) -> str | None:
    if family == "FQDN":
        return subdomain_problem(address.removesuffix("."))
    is_of_family = (":" in address) == (family == "IPv6")
    return endpoint_ip_problem(address) if is_of_family else f"must be an {family} address"


VALIDATION = Validation(validate_endpoint_slice)
