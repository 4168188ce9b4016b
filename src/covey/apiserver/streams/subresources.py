"""Routes a request for a pod's `log`, `exec`, `attach` or `portforward` subresource."""

from aiohttp import web

from covey.api.errors import BadRequest
from covey.api.objects import Obj, key_of, name_of
from covey.api.pods import node_of
from covey.apiserver.http.connections import hold_descriptors
from covey.apiserver.streams.pod_logs import serve_log
from covey.apiserver.streams.port_forward import serve_port_forward
from covey.apiserver.streams.remote_command import serve_attach, serve_exec
from covey.client.pod_streams import PodStreams

#: What each stream keeps open beside its connection: a log's files, or a command's pipes and pidfds.
_DESCRIPTORS = {"log": 2, "exec": 6, "attach": 1}


async def serve_stream(
    request: web.Request, pod: Obj, subresource: str, streams: PodStreams | None
) -> web.StreamResponse:
    """Check the container and the node, then serve. An ApiError is raised only before the response begins."""
    if streams is None:
        raise BadRequest(f"pod {name_of(pod)} has no processes: this cluster only simulates its pods")
    container = (
        "" if subresource == "portforward" else _container_name(pod, request.query.get("container", ""))
    )
    if not node_of(pod):
        if subresource == "log":
            return web.Response(status=204)
        raise BadRequest(f"pod {name_of(pod)} does not have a host assigned")
    if subresource == "portforward":
        return await serve_port_forward(request, streams, key_of(pod))
    serve = {"log": serve_log, "exec": serve_exec, "attach": serve_attach}[subresource]
    with hold_descriptors(request, _DESCRIPTORS[subresource]):
        return await serve(request, streams, key_of(pod), container)


def _container_name(pod: Obj, requested: str) -> str:
    main, init = ([c["name"] for c in pod["spec"].get(kind, ())] for kind in ("containers", "initContainers"))
    ephemeral = [container["name"] for container in pod["spec"].get("ephemeralContainers", ())]
    if requested and requested not in main + init + ephemeral:
        raise BadRequest(f"container {requested} is not valid for pod {name_of(pod)}")
    if not requested and len(main) != 1:
        choices = " ".join(init + main)
        raise BadRequest(
            f"a container name must be specified for pod {name_of(pod)}, choose one of: [{choices}]"
        )
    return requested or main[0]
