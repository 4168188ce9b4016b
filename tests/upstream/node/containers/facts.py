"""Turns what became of a pod into facts: short texts by name, which are equal if the clusters agree."""

import re
from collections import defaultdict

#: Differs from pod to pod on one cluster.
_VARIABLE = {
    r"\.\.\d{4}(_\d\d){5}\.\d+": "..TIME",
    r"10\.244\.0\.1\b": "DNS",
    r"10\.96\.0\.10\b": "DNS",
    r"10\.244\.\d+\.\d+": "POD_IP",
    r"eyJ[\w.-]+": "TOKEN",
}
_STATUS_LINES = re.compile(r"Umask|[UG]id|Groups|Cap.*|NoNewPrivs|Seccomp|Sig(Blk|Ign)|Cpus_allowed_list")


def facts_of(record):
    output = record["output"].replace(record["namespace"], "NAMESPACE")
    for pattern, name in _VARIABLE.items():
        output = re.sub(pattern, name, output)
    plain, *sections = re.split(r"^## (.*)\n", output, flags=re.MULTILINE)
    facts = {"output": plain, **_outcome(record)}
    for section, text in zip(sections[::2], sections[1::2], strict=True):
        found = _READERS.get(section, _pairs)(text.splitlines())
        facts |= {f"{section} {name}": value for name, value in found}
    return facts


def _outcome(record):
    status = record["status"]
    probes = (re.search(r"\w+ probe \w+", event["message"]) for event in record["warnings"])
    reasons = {event["reason"] for event in record["warnings"]} | {probe[0] for probe in probes if probe}
    facts = {f"pod {field}": status.get(field, "") for field in ("phase", "reason", "qosClass")}
    facts |= {f"event {reason}": "yes" for reason in reasons}
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        [(kind, state)] = container["state"].items()
        name, reason = container["name"], state.get("reason", "")
        facts[f"state {name}"] = f"{kind} {reason} {state.get('exitCode', '')}".strip()
        facts[f"ready {name}"] = str(container["ready"])
        if reason in ("Completed", "Error"):  # otherwise the message is the runtime's own
            facts[f"message {name}"] = state.get("message", "")
    return facts


def _pairs(lines, separator="|"):
    return [line.partition(separator)[::2] for line in lines]


def _status(lines):
    pairs = _pairs(lines, ":")
    return [(name, " ".join(value.split())) for name, value in pairs if _STATUS_LINES.fullmatch(name)]


def _limits(lines):
    return [(line[:26].strip(), " ".join(line[26:].split()[:2])) for line in lines[1:]]


def _mounts(lines):
    """The last mount at a path is the one that shows."""
    for line in lines:
        before, _, after = line.partition(" - ")
        point, options, *propagation = before.split()[4:]
        yield f"{point} type", after.split()[0]
        yield f"{point} access", options[:2]
        yield f"{point} options", options[3:]
        yield f"{point} propagation", " ".join(field.partition(":")[0] for field in propagation)


def _sizes(lines):
    return [(point, str(int(size.split()[0]) * int(size.split()[1]))) for point, size in _pairs(lines)]


def _files(lines):
    """Drops the file's own name, which `stat` repeats before a link's target."""
    for path, text in _pairs(lines):
        yield path, re.sub(rf" '?{re.escape(path)}'?(?= ->|$)", "", text)


def _contents(lines):
    texts = defaultdict(list)
    for path, line in _pairs(lines, ":"):
        texts[path].append(line)
    return [(path, "\n".join(text)) for path, text in texts.items()]


_READERS = {
    "status": _status,
    "limits": _limits,
    "env": lambda lines: _pairs(lines, "="),
    "mounts": _mounts,
    "sizes": _sizes,
    "devices": _files,
    "files": _files,
    **dict.fromkeys(("sysctls", "cgroup", "contents"), _contents),
}
