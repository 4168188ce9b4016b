from tests.support.programs import ROOT


def example(name):
    return (ROOT / "examples" / name / f"{name}.yaml").read_text()
