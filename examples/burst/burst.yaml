# A quorum of three: a member is Ready only while it reaches another. Started one by one, the first
# would wait for ever. Under `majority` two start together, and find each other before they are Ready.
#
#   covey up --detach --wait -f burst.yaml
#
# Set BROKEN to quorum-0 and start afresh: that pod crash-loops, and the other two still form a quorum.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorum
  annotations:
    covey/burst: majority
spec:
  replicas: 3
  serviceName: quorum
  selector:
    matchLabels: {app: quorum}
  template:
    metadata:
      labels: {app: quorum}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: member
          image: host
          env:
            - {name: BROKEN, value: nobody}
          readinessProbe:
            httpGet: {port: 8000}
            periodSeconds: 1
          command:
            - python3
            - -uc
            - |
              import os, socket, sys
              from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

              def reachable(member):
                  try:
                      socket.create_connection((f"quorum-{member}.quorum", 8000), timeout=0.2).close()
                  except OSError:
                      return False
                  return True

              class Readiness(BaseHTTPRequestHandler):
                  def do_GET(self):
                      self.send_response_only(200 if sum(map(reachable, range(3))) >= 2 else 503)
                      self.end_headers()

              if socket.gethostname() == os.environ["BROKEN"]:
                  sys.exit("my disk is corrupt")
              ThreadingHTTPServer(("", 8000), Readiness).serve_forever()
---
apiVersion: v1
kind: Service
metadata:
  name: quorum
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: quorum}
