import socket

from tests.e2e.clients.user import read_until, stateful_set, terminal


def test_k9s_shows_pods_as_they_come(simulated, user):
    simulated.apply(stateful_set("first", 1), namespace=user.namespace)
    simulated.wait("sts/first", namespace=user.namespace)
    arguments = ("--splashless", "--command=pods", f"--logFile={user.home}/k9s.log")
    # k9s looks for a newer release on the internet. A proxy that refuses keeps it on loopback.
    with socket.socket() as proxy, terminal(40, 200) as (screen, attached):
        proxy.bind(("127.0.0.1", 0))
        env = user.env | {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        with user.start("k9s", *arguments, env=env, **attached):
            read_until(screen, "first-0")
            simulated.apply(stateful_set("second", 1), namespace=user.namespace)
            read_until(screen, "second-0")
