"""One chart on covey as it is, and on Kubernetes through the post-renderer."""

import asyncio

import pytest

from covey.api.resources import CONFIG_MAPS
from covey.controllers.common.sets.members import is_gated
from tests.upstream.helm import CHART, Helm
from tests.upstream.node.pod_namespace import eventually_equals

pytestmark = pytest.mark.timeout(400)
PODS = ("web-0", "web-1", "web-2")
EXPORT = "--post-renderer=covey"


@pytest.fixture(params=[3, 4])
def helm(request, tmp_path):
    run = Helm(request.param, tmp_path)

    def in_namespace(site, *args, **options):
        where = (f"--kubeconfig={site.served.kubeconfig}", f"--namespace={site.namespace}")
        return asyncio.to_thread(run, *args, *where, **options)

    return in_namespace


def started(site):
    return {name for name, pod in site.pods().items() if not is_gated(pod)}


async def each_pod_reaches_only_itself(site):
    """The chart's affinity is by ordinal."""
    calls = "for n in $(seq 6); do timeout 5 wget -qO- near:8000 || break; done"
    for pod in PODS:
        await eventually_equals(lambda pod=pod: site.sh(pod, calls), f"{pod}\n" * 6)


async def test_a_chart_behaves_the_same_on_both(helm, real, embedded):
    async def play(site, *flags):
        await helm(site, "install", "app", CHART, "--set=held=true", *flags)
        assert (await site.client.get(CONFIG_MAPS, site.key("hook")))["data"] == {"text": "0123"}
        await eventually_equals(lambda: site.sh("web-0", "wget -qO- web-1.web:8000"), "web-1\n")
        await eventually_equals(lambda: (started(site), site.ready()), ({"web-0", "web-1"}, set()))
        for pod in ("web-1", "web-2", "web-0"):
            await site.set_ready(pod)
        await eventually_equals(site.ready, set(PODS))
        await each_pod_reaches_only_itself(site)
        await helm(site, "uninstall", "app")
        await eventually_equals(site.pods, {})

    await asyncio.gather(play(real, EXPORT), play(embedded))


async def test_adding_the_post_renderer_to_a_running_release_costs_one_rollout(helm, real):
    """The steps in docs/export.md, after the upgrade that fails without them."""
    await helm(real, "install", "app", CHART)
    await eventually_equals(real.ready, set(PODS))
    real.events.clear()
    refused = await helm(real, "upgrade", "app", CHART, EXPORT, code=1)
    assert "updates to statefulset spec for fields other than" in refused.stderr

    await real.kubectl("delete", "statefulset/web", "--cascade=orphan")
    await helm(real, "upgrade", "app", CHART, EXPORT)
    steps = ("stopping", "gone", "created", "ready")
    await eventually_equals(lambda: real.events, [f"{pod} {step}" for pod in PODS[::-1] for step in steps])
    await each_pod_reaches_only_itself(real)
