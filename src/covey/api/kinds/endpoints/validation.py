"""Validates Endpoints objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.service.validation import validate_named_ports
from covey.api.objects import Obj
from covey.api.validation.formats import endpoint_ip_problem
from covey.api.validation.metadata import label_name_problem, subdomain_problem
from covey.api.validation.report import Report, items_with_paths


def validate_endpoints(endpoints: Obj, _: Obj | None, report: Report) -> None:
    for subset, path in items_with_paths(endpoints, "subsets", ""):
        addresses = [
            *items_with_paths(subset, "addresses", path),
            *items_with_paths(subset, "notReadyAddresses", path),
        ]
        if not addresses:
            report.required(path, "must specify `addresses` or `notReadyAddresses`")
        for address, address_path in addresses:
            report.check_syntax(f"{address_path}.ip", address["ip"], endpoint_ip_problem)
            validate_endpoint_names(address, address_path, report)
        validate_named_ports(subset, path, report)


def validate_endpoint_names(endpoint: Obj, path: str, report: Report) -> None:
    report.check_optional(endpoint, "hostname", path, label_name_problem)
    report.check_optional(endpoint, "nodeName", path, subdomain_problem)


VALIDATION = Validation(validate_endpoints)
