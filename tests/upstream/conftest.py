from tests.upstream.node.host_requirements import NOT_RUN


def pytest_terminal_summary(terminalreporter):
    skips = {report.longrepr[2] for report in terminalreporter.stats.get("skipped", ())}
    for reason in skips:
        if NOT_RUN in reason:
            terminalreporter.section("only the control-plane half ran", yellow=True, bold=True)
            terminalreporter.line(reason.removeprefix("Skipped: "))
