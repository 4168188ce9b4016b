"""The scenarios of upstream's integration and end-to-end tests (kubernetes-sigs/lws at 060ab4d), restated.

There is one row for each scenario, in upstream's order. Where upstream checks a StatefulSet, a row checks the
pods that the StatefulSet would make.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.checks", f"{__name__}.cluster")
