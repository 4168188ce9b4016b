"""The process that runs CEL: `python -m covey.apiserver.cel.worker`. It answers each line of JSON."""

import resource
import signal
import sys
from dataclasses import astuple
from itertools import islice
from typing import Any

import orjson

from covey.api.objects import Obj
from covey.api.validation.report import MAX_REPORTED
from covey.apiserver.cel import authorizer, rules
from covey.apiserver.cel.environment import CelError, check, evaluate
from covey.apiserver.cel.limits import CPU_SECONDS, MEMORY_BYTES


def _compile_rules(schema: Obj, path: str) -> Any:
    return list(map(astuple, islice(rules.compile_errors(rules.as_root(schema), path), MAX_REPORTED)))


def _run_rules(schema: Obj, obj: Obj, old: Obj | None) -> Any:
    return list(map(astuple, islice(rules.rule_errors(rules.as_root(schema), obj, old), MAX_REPORTED)))


def _compile(expressions: list[list[str]], variables: list[str]) -> Any:
    """For each expression and the type that it should have: what is wrong, or None."""
    return [_outcome(check, text, tuple(variables), result).get("error") for text, result in expressions]


def _evaluate(expressions: list[str], variables: list[Obj], data: Obj, answers: dict[str, bool]) -> Any:
    """Each outcome has a `value` or an `error`. A variable that fails is left out, so only its use fails."""
    authorizer.answers, authorizer.unanswered = answers, set()
    data["variables"] = {}
    for variable in variables:
        if "value" in (outcome := _outcome(evaluate, variable["expression"], data)):
            data["variables"][variable["name"]] = outcome["value"]
    outcomes = [_outcome(evaluate, expression, data) for expression in expressions]
    return {"outcomes": outcomes, "unanswered": sorted(authorizer.unanswered)}


def _outcome(function: Any, *arguments: Any) -> Obj:
    try:
        return {"value": function(*arguments)}
    except CelError as error:
        return {"error": str(error)}


_JOBS: dict[str, Any] = {
    "compile_rules": _compile_rules,
    "run_rules": _run_rules,
    "compile": _compile,
    "evaluate": _evaluate,
}


def main() -> None:
    """Past a limit the process ends, and the API server reports that."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    for line in sys.stdin.buffer:
        job, arguments = orjson.loads(line)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        answer = orjson.dumps(
            _JOBS[job](**arguments), str, orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS
        )
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
