"""What the validation of webhook configurations, conversion webhooks and admission policies shares."""

from urllib.parse import urlsplit

from covey.api.name_syntax import dns_subdomain_problem
from covey.api.objects import Obj
from covey.api.validation.metadata import key_problem, validate_selector
from covey.api.validation.report import Report, items_with_paths

_OPERATIONS = ("*", "CONNECT", "CREATE", "DELETE", "UPDATE")
_MAX_CONDITIONS = 64


def validate_webhooks(configuration: Obj, _old: Obj | None, report: Report) -> None:
    names: set[str] = set()
    for hook, path in items_with_paths(configuration, "webhooks", ""):
        report.check_required(hook, "name", path, _qualified_name_problem)
        report.check_unique(names, hook["name"], f"{path}.name")
        validate_criteria(hook, path, ("rules",), report)
        validate_match_conditions(hook, path, report)
        validate_client_config(hook["clientConfig"], f"{path}.clientConfig", report)
        validate_review_versions(hook, "admissionReviewVersions", path, report)
        report.check_enum(hook, "failurePolicy", path, ("Fail", "Ignore"))
        report.check_enum(hook, "reinvocationPolicy", path, ("IfNeeded", "Never"))
        if hook.get("sideEffects"):
            report.check_enum(hook, "sideEffects", path, ("None", "NoneOnDryRun"))
        else:
            report.required(f"{path}.sideEffects", "must specify one of None, NoneOnDryRun")
        if not 1 <= hook["timeoutSeconds"] <= 30:
            detail = "the timeout value must be between 1 and 30 seconds"
            report.invalid(f"{path}.timeoutSeconds", hook["timeoutSeconds"], detail)


def _qualified_name_problem(name: str) -> str | None:
    too_short = "should be a domain with at least three segments separated by dots"
    return dns_subdomain_problem(name) or (too_short if name.count(".") < 2 else None)


def validate_criteria(criteria: Obj, path: str, rule_fields: tuple[str, ...], report: Report) -> None:
    report.check_enum(criteria, "matchPolicy", path, ("Equivalent", "Exact"))
    for field in ("namespaceSelector", "objectSelector"):
        validate_selector(criteria[field], f"{path}.{field}", report)
    for rule, rule_path in (
        each for field in rule_fields for each in items_with_paths(criteria, field, path)
    ):
        report.check_enum(rule, "scope", rule_path, ("*", "Cluster", "Namespaced"))
        for field in ("operations", "apiGroups", "apiVersions", "resources"):
            report.check_required(rule, field, rule_path)
            if field != "resources" and "*" in rule.get(field, ()) and len(rule[field]) > 1:
                noun = field.replace("apiG", "API g").replace("apiV", "API v")
                report.invalid(
                    f"{rule_path}.{field}", rule[field], f"if '*' is present, must not specify other {noun}"
                )
        for operation, operation_path in items_with_paths(rule, "operations", rule_path):
            report.check_enum({operation_path: operation}, operation_path, "", _OPERATIONS)


def validate_match_conditions(holder: Obj, path: str, report: Report) -> None:
    names: set[str] = set()
    if len(conditions := items_with_paths(holder, "matchConditions", path)) > _MAX_CONDITIONS:
        report.invalid(
            f"{path}.matchConditions", len(conditions), f"must have at most {_MAX_CONDITIONS} items"
        )
    for condition, condition_path in conditions:
        report.check_required(condition, "expression", condition_path)
        report.check_required(condition, "name", condition_path, key_problem)
        report.check_unique(names, condition["name"], f"{condition_path}.name")


def validate_review_versions(holder: Obj, field: str, path: str, report: Report) -> None:
    if not holder.get(field):
        report.required(f"{path}.{field}", "must specify one of v1, v1beta1")
    elif not {"v1", "v1beta1"}.intersection(holder[field]):
        report.invalid(f"{path}.{field}", holder[field], "must include at least one of v1, v1beta1")


def validate_client_config(config: Obj, path: str, report: Report) -> None:
    if ("url" in config) == ("service" in config):
        report.required(path, "exactly one of url or service is required")
    elif "url" in config:
        report.check_syntax(f"{path}.url", config["url"], _url_problem)
    else:
        service, path = config["service"], f"{path}.service"
        for field in ("name", "namespace"):
            report.check_required(service, field, path)
        report.check_range(service, "port", path, 1, 65535)
        report.check_optional(service, "path", path, _path_problem)


def _url_problem(text: str) -> str | None:
    try:
        url = urlsplit(text)
    except ValueError as error:
        return f"url must be a valid URL: {error}"
    problems = (
        (url.scheme != "https", "'https' is the only allowed URL scheme"),
        (not url.netloc, "host must be specified"),
        ("@" in url.netloc, "user information is not permitted in the URL"),
        (url.fragment, "fragments are not permitted in the URL"),
        (url.query, "query parameters are not permitted in the URL"),
    )
    return next((problem for is_wrong, problem in problems if is_wrong), None)


def _path_problem(path: str) -> str | None:
    if path in ("", "/"):
        return None
    if not path.startswith("/"):
        return "must start with a '/'"
    segments = enumerate(path[1:].removesuffix("/").split("/"))
    return next(
        (f"segment[{n}]: {found}" for n, each in segments if (found := dns_subdomain_problem(each))), None
    )
