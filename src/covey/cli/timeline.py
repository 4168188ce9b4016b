"""`covey timeline` prints what has happened in the cluster."""

import json
from datetime import datetime

from covey.cli.common import options
from covey.cli.common.output import print_result
from covey.embedded.directory import ClusterDirectory

_MAX_SUBJECT_WIDTH = 40


def timeline(output: options.Output = options.Format.TEXT, dir: options.Dir = None) -> None:
    """List what has happened, in order: starts, readiness, exits, rollouts and faults.

    It also reads a cluster that has stopped.

    \b
    Examples:
      covey timeline | grep web-0
      covey timeline -o json | jq '.[] | select(.type == "Exited")'
    """
    from covey.embedded.connection import with_client
    from covey.ops.timeline.reader import flush_timeline, public_entry, stored_timeline, subject_of

    directory = ClusterDirectory.at(dir)
    if directory.is_running() or not directory.has_cluster():
        with_client(directory, flush_timeline)
    entries = stored_timeline(directory.path)
    if output is options.Format.JSON:
        print(json.dumps(list(map(public_entry, entries)), indent=2))
        return
    width = min(_MAX_SUBJECT_WIDTH, max((len(subject_of(entry)) for entry in entries), default=0))
    for entry in entries:
        time = datetime.fromtimestamp(entry["time"]).isoformat(" ", "milliseconds")
        print_result(f"{time}  {subject_of(entry):{width}}  {' '.join(entry['message'].split())}")
