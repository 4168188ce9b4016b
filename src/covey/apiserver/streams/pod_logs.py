"""Serves `pods/log`, for `kubectl logs`."""

import re
import time
from contextlib import aclosing, suppress

from aiohttp import web

from covey.api.errors import ApiError, BadRequest, FieldError, invalid
from covey.api.objects import Key, parse_time
from covey.apiserver.request_info import query_flag
from covey.client.pod_streams import LogOptions, PodStreams


async def serve_log(
    request: web.Request, streams: PodStreams, pod: Key, container: str
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    async with aclosing(await streams.logs(pod, container, _log_options(request, pod))) as chunks:
        with suppress(ConnectionError, ApiError):  # The reader left, or the pod did.
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)
    return response


def _log_options(request: web.Request, pod: Key) -> LogOptions:
    def invalid_options(error: FieldError) -> ApiError:
        return invalid("", "PodLogOptions", pod.name, [error])

    def integer(name: str, minimum: int) -> int | None:
        if (text := request.query.get(name)) is None:
            return None
        if not re.fullmatch(r"-?[0-9]{1,18}", text):
            raise BadRequest(f"{name} must be an integer, not {text[:100]!r}")
        if int(text) < minimum:
            bound = "greater than 0" if minimum else "greater than or equal to 0"
            raise invalid_options(FieldError.invalid(name, int(text), f"must be {bound}"))
        return int(text)

    seconds, since_time = integer("sinceSeconds", 1), _since_time(request)
    if seconds is not None and since_time is not None:
        detail = "at most one of `sinceTime` or `sinceSeconds` may be specified"
        raise invalid_options(FieldError.forbidden("sinceTime", detail))
    return LogOptions(
        follow=query_flag(request.query, "follow"),
        previous=query_flag(request.query, "previous"),
        timestamps=query_flag(request.query, "timestamps"),
        tail_lines=integer("tailLines", 0),
        since=since_time if seconds is None else max(time.time() - seconds, 0),
        limit_bytes=integer("limitBytes", 1),
    )


def _since_time(request: web.Request) -> float | None:
    text = request.query.get("sinceTime")
    try:
        return max(parse_time(text), 0) if text else None
    except (ValueError, OverflowError):
        raise BadRequest("sinceTime must be a time such as 2025-01-31T12:00:00Z") from None
