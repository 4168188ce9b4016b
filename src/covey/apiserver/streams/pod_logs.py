"""`kubectl logs`."""

import re
import time
from contextlib import aclosing, suppress

from aiohttp import web

from covey.api.errors import ApiError, BadRequest, FieldError, invalid
from covey.api.objects import Key, parse_time
from covey.apiserver.request_info import flag
from covey.client.pod_streams import LogOptions, PodStreams


async def serve_log(
    request: web.Request, streams: PodStreams, pod: Key, container: str
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    async with aclosing(await streams.logs(pod, container, _options(request, pod))) as chunks:
        with suppress(ConnectionError, ApiError):  # The reader left, or the pod did.
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)
    return response


def _options(request: web.Request, pod: Key) -> LogOptions:
    def refusal(error: FieldError) -> ApiError:
        return invalid("", "PodLogOptions", pod.name, [error])

    def count(name: str, least: int) -> int | None:
        if (text := request.query.get(name)) is None:
            return None
        if not re.fullmatch(r"-?[0-9]{1,18}", text):
            raise BadRequest(f"{name} must be an integer, not {text[:100]!r}")
        if int(text) < least:
            bound = "greater than 0" if least else "greater than or equal to 0"
            raise refusal(FieldError.invalid(name, int(text), f"must be {bound}"))
        return int(text)

    seconds, instant = count("sinceSeconds", 1), _since_time(request)
    if seconds is not None and instant is not None:
        detail = "at most one of `sinceTime` or `sinceSeconds` may be specified"
        raise refusal(FieldError.forbidden("sinceTime", detail))
    return LogOptions(
        follow=flag(request.query, "follow"),
        previous=flag(request.query, "previous"),
        timestamps=flag(request.query, "timestamps"),
        tail_lines=count("tailLines", 0),
        since=instant if seconds is None else max(time.time() - seconds, 0),
        limit_bytes=count("limitBytes", 1),
    )


def _since_time(request: web.Request) -> float | None:
    text = request.query.get("sinceTime")
    try:
        return max(parse_time(text), 0) if text else None
    except (ValueError, OverflowError):
        raise BadRequest("sinceTime must be a time such as 2025-01-31T12:00:00Z") from None
