"""API errors and their Status objects, with the wording of apimachinery's `api/errors`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import orjson

from covey.api.objects import Obj


class CoveyError(Exception):
    """A failure that the user can act on. Its message names the cause; the CLI prints no traceback."""


class ApiError(CoveyError):
    code: int = 500
    reason: str = "InternalError"
    _by_reason: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init_subclass__(cls) -> None:
        ApiError._by_reason.setdefault(cls.reason, cls)

    def __init__(self, message: str, details: Obj | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def status(self) -> Obj:
        status: Obj = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        status |= {"message": self.message, **({"reason": self.reason} if self.reason else {})}
        # kubectl reads the details of a 404 without checking that there are any.
        details = {"details": self.details or {}} if self.details or self.code == 404 else {}
        return {**status, **details, "code": self.code}

    @staticmethod
    def from_status(status: Obj) -> "ApiError":
        code, reason = status.get("code", 500), status.get("reason", "")
        by_code = next((kind for kind in ApiError._by_reason.values() if kind.code == code), ApiError)
        error = ApiError._by_reason.get(reason, by_code)(status.get("message", ""), status.get("details"))
        error.code, error.reason = code, reason or error.reason
        return error


class BadRequest(ApiError):
    code, reason = 400, "BadRequest"


class Unauthorized(ApiError):
    code, reason = 401, "Unauthorized"


class Forbidden(ApiError):
    code, reason = 403, "Forbidden"


class NotFound(ApiError):
    code, reason = 404, "NotFound"


class MethodNotAllowed(ApiError):
    code, reason = 405, "MethodNotAllowed"


class Conflict(ApiError):
    code, reason = 409, "Conflict"


class AlreadyExists(ApiError):
    code, reason = 409, "AlreadyExists"


class Expired(ApiError):
    code, reason = 410, "Expired"


class TooLarge(ApiError):
    code, reason = 413, "RequestEntityTooLarge"


class UnsupportedMediaType(ApiError):
    code, reason = 415, "UnsupportedMediaType"


class Invalid(ApiError):
    code, reason = 422, "Invalid"


class TooManyRequests(ApiError):
    code, reason = 429, "TooManyRequests"


class Unavailable(ApiError):
    """The server cannot be reached or cannot serve now."""

    code, reason = 503, "ServiceUnavailable"


@dataclass(frozen=True, slots=True)
class FieldError:
    """One cause of an Invalid status, as upstream's field.Error."""

    field: str
    reason: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"

    @classmethod
    def invalid(cls, field: str, value: Any, detail: str) -> "FieldError":
        return cls(field, "FieldValueInvalid", f"Invalid value: {_format_value(value)}: {detail}")

    @classmethod
    def required(cls, field: str, detail: str = "") -> "FieldError":
        return cls(field, "FieldValueRequired", f"Required value: {detail}" if detail else "Required value")

    @classmethod
    def forbidden(cls, field: str, detail: str) -> "FieldError":
        return cls(field, "FieldValueForbidden", f"Forbidden: {detail}")

    @classmethod
    def duplicate(cls, field: str, value: Any) -> "FieldError":
        return cls(field, "FieldValueDuplicate", f"Duplicate value: {_format_value(value)}")

    @classmethod
    def unsupported(cls, field: str, value: Any, supported: tuple[Any, ...]) -> "FieldError":
        choices = ", ".join(map(_format_value, supported))
        message = f"Unsupported value: {_format_value(value)}: supported values: {choices}"
        return cls(field, "FieldValueNotSupported", message)


def _format_value(value: Any) -> str:
    text = orjson.dumps(value).decode()
    return text if len(text) <= 300 else f"{text[:300]}..."


def _details(resource_id: str, name: str) -> Obj:
    kind, _, group = resource_id.partition(".")
    return {"name": name, **({"group": group} if group else {}), "kind": kind}


def not_found(resource_id: str, name: str) -> NotFound:
    return NotFound(f'{resource_id} "{name}" not found', _details(resource_id, name))


def already_exists(resource_id: str, name: str) -> AlreadyExists:
    return AlreadyExists(f'{resource_id} "{name}" already exists', _details(resource_id, name))


def conflict(resource_id: str, name: str, cause: str) -> Conflict:
    message = f'Operation cannot be fulfilled on {resource_id} "{name}": {cause}'
    return Conflict(message, _details(resource_id, name))


def forbidden(resource_id: str, name: str, why: str, **details: Any) -> Forbidden:
    subject = f'{resource_id} "{name}"' if name else resource_id
    named = {field: value for field, value in _details(resource_id, name).items() if value}
    return Forbidden(f"{subject} is forbidden: {why}", named | details)


def internal_error(cause: str) -> ApiError:
    return ApiError(f"Internal error occurred: {cause}", {"causes": [{"message": cause}]})


def invalid(group: str, kind: str, name: str, errors: list[FieldError]) -> Invalid:
    qualified = f"{kind}.{group}" if group else kind
    listed = str(errors[0]) if len(errors) == 1 else f"[{', '.join(map(str, errors))}]"
    causes = [{"reason": e.reason, "message": e.message, "field": e.field} for e in errors]
    details = {**_details(qualified, name), "causes": causes}
    return Invalid(f'{qualified} "{name}" is invalid: {listed}', details)


def root_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
