"""The Ready condition of a virtual node."""

READY = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "covey runs this node"}
