"""Validates the syntax of names and labels. Each function returns the error, or None."""

import re

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_LABEL)
_DNS_SUBDOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_QUALIFIED = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")
_ENDS = "and must start and end with an alphanumeric character"


def _problem(text: str, limit: int, pattern: re.Pattern[str], rule: str) -> str | None:
    if len(text) > limit:
        return f"must be no more than {limit} characters"
    return None if pattern.fullmatch(text) else rule


def dns_label_problem(text: str) -> str | None:
    rule = f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}"
    return _problem(text, 63, _DNS_LABEL, rule)


def dns_subdomain_problem(text: str) -> str | None:
    rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', "
    return _problem(text, 253, _DNS_SUBDOMAIN, rule + _ENDS)


def label_key_problem(key: str) -> str | None:
    prefix, slash, name = key.rpartition("/")
    if slash and (problem := dns_subdomain_problem(prefix)):
        return f"prefix part {problem}"
    rule = f"must consist of alphanumeric characters, '-', '_' or '.', {_ENDS}"
    problem = _problem(name, 63, _QUALIFIED, rule)
    return problem and f"name part {problem}"


def label_value_problem(value: str) -> str | None:
    rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', "
    return _problem(value, 63, _QUALIFIED, rule + _ENDS) if value else None
