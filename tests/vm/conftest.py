import os

from tests.vm.machine import IN_GUEST

collect_ignore = [] if os.environ.get(IN_GUEST) else ["guest"]
